import { randomBytes } from 'node:crypto';
import { closeSync, copyFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import { tempFolder } from '../test/support/cleanup.js';
import { now } from '../test/support/clock.js';
import type { TestServer } from '../test/support/servers/server.js';
import { serverFaults } from './faults/server-faults.js';
import { type ServerFault, Storm } from './faults/storm.js';
import { workerFaults } from './faults/worker-faults.js';
import { readHistory, recorder } from './history.js';
import { findLeftovers } from './leftovers.js';
import { limitsFor, STORE_TIMEOUT } from './limits.js';
import { recordOverload } from './overload.js';
import { Random } from './random.js';
import { type ChaosReport, formatReport, reportOn, total } from './report.js';
import { urlFor } from './topologies.js';
import { WorkerSlot } from './worker-slot.js';
import { allKeys, LONG_LEASES, NAMESPACE } from './workload.js';

export interface ChaosOptions {
  url: string;
  /** The server behind `url`, if it may be stopped, restarted and failed over. */
  server?: TestServer;
  seed: number;
  /** No fault starts after this many ms, unless one of `serverFaults` is still to come. */
  duration: number;
  /** Ends the run early, once both numbers are reached. */
  target?: { grants: number; faults: number };
  workers: number;
  callers: number;
  /** The ttl of most locks, in ms. Faults are timed in proportion to it. */
  lease: number;
  /** Times faults in proportion to `storeTimeout` instead, and kills nobody. No lock may be lost. */
  shortFaults?: boolean;
  /** The names of the server's faults, where not all are wanted. Each then happens at least once. */
  serverFaults?: string[];
  /** Tests a plain SET NX lock in place of the library. */
  naive?: boolean;
  /** Where to keep the history. Otherwise only a run with violations keeps it. */
  history?: string;
}

export const defaultLease = (shortFaults?: boolean): number => (shortFaults ? 30_000 : 1500);

const scaleOf = ({ shortFaults, lease }: ChaosOptions) => (shortFaults ? STORE_TIMEOUT : lease);

/** Time for stores to reconnect, retry their releases and end dead sessions. */
const RECOVERY = 15_000;

export async function runChaos(options: ChaosOptions): Promise<ChaosReport> {
  const { url, seed, server, callers, lease, naive = false } = options;
  const scale = scaleOf(options);
  // Refuses a bad URL before any process starts.
  await storeFromUrl(url);
  const random = new Random(seed, 'server');
  const faults = server && serverFaults(server, random, scale, options.serverFaults);
  const runId = randomBytes(4).toString('hex');
  const prefix = `${NAMESPACE}:${runId}:`;
  const folder = tempFolder('chaos');
  const historyFile = join(folder.path, 'history.jsonl');
  const record = recorder(historyFile);
  const settings = { url, naive, seed, callers, lease, scale, prefix, historyFile };
  const slots = Array.from(
    { length: options.workers },
    (_, index) => new WorkerSlot({ ...settings, name: `w${index}` }, record),
  );
  const each = (action: (slot: WorkerSlot) => Promise<void>) => Promise.all(slots.map(action));
  // The workers' proxies run in this process, so its stalls delay their requests.
  const overload = recordOverload(record, { effects: ['flaky'] }, 400);

  try {
    await each((slot) => slot.start());
    await inflictFaults(slots, faults, record, options);
    const patience = 2 * LONG_LEASES * lease + RECOVERY;
    await each((slot) => slot.quiesce(patience));
    // While the workers still live, since their exit would end a leaked session or renewal.
    if (!naive) (await findLeftovers(url, allKeys(prefix), patience)).forEach(record);
    await each((slot) => slot.close());

    const report = reportOn(readHistory(historyFile), seed, limitsFor(url, !options.shortFaults));
    if (options.history ?? report.violations.length > 0) {
      report.historyFile = options.history ?? join(tmpdir(), `lock-chaos-${runId}.jsonl`);
      copyFileSync(historyFile, report.historyFile);
    }
    return report;
  } finally {
    await each((slot) => slot.destroy());
    overload.stop();
    closeSync(record.descriptor);
    folder.remove();
  }
}

function inflictFaults(
  slots: WorkerSlot[],
  faults: ServerFault[] | undefined,
  record: ReturnType<typeof recorder>,
  options: ChaosOptions,
): Promise<void> {
  const { seed, duration, target, shortFaults, serverFaults: required = [] } = options;
  const scale = scaleOf(options);
  const end = now() + duration;
  const sum = (count: 'grants' | 'faults') => slots.reduce((all, slot) => all + slot[count], 0);
  const isOnTarget = () =>
    target !== undefined &&
    sum('grants') >= target.grants &&
    sum('faults') + storm.serverFaults >= target.faults;
  const isOver = () => storm.serverFaults >= required.length && (now() > end || isOnTarget());
  const storm: Storm = new Storm(slots.length, scale, isOver, record);
  return storm.play([
    ...slots.map((slot, index) =>
      storm.workerLane(slot, workerFaults(seed, index, scale, !shortFaults)),
    ),
    ...(faults?.length ? [storm.serverLane(faults, new Random(seed, 'gaps'))] : []),
  ]);
}

/**
 * About ten seconds of chaos on a test's server, including one failover or restart. Rejects on
 * any violation, and when too little happened for the run to show anything.
 */
export async function runShortChaos(
  server: TestServer,
  options: Partial<ChaosOptions> = {},
): Promise<ChaosReport> {
  const { lease = defaultLease(options.shortFaults) } = options;
  const defaults = { url: urlFor(server, lease), seed: 1, duration: 6000, workers: 4, callers: 4 };
  const serverFaults = [server.failover ? 'failover' : 'restart'];
  const report = await runChaos({ ...defaults, server, serverFaults, lease, ...options });
  if (report.violations.length > 0 || !report.outcomes.ok || total(report.faults) === 0) {
    throw new Error(`The chaos run failed\n${formatReport(report)}`);
  }
  return report;
}
