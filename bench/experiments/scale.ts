import type { Figures } from '../metrics.js';
import type { NodeProcess } from '../run/node-process.js';
import type { Stage } from '../run/stage.js';
import { summarise } from '../run/statistics.js';
import { withLongestScript } from './longest-script.js';

type Measure = (stage: Stage) => Promise<Figures>;

const WARM_UP_KEYS = 20_000;
const PROCESSES = 4;
const WARM_UP_WAITERS = 4000;

export const heldLocks =
  (count: number, duration: number): Measure =>
  async (stage) => {
    const [ours] = await stage.startOurs(1);
    await ours!.ask('churn', { count: WARM_UP_KEYS });
    const job = { count, ttl: 3000, duration: stage.settings.duration ?? duration };
    return withLongestScript(stage, [ours!], () => ours!.ask('holdMany', job));
  };

export const distinctKeys =
  (count: number): Measure =>
  async (stage) => {
    const [ours] = await stage.startOurs(1);
    const before = await ours!.ask('churn', { count: WARM_UP_KEYS });
    const redisBefore = await stage.meter.read();
    const { longestScript, ...after } = await withLongestScript(stage, [ours!], () =>
      ours!.ask('churn', { count }),
    );
    return {
      heapGrowth: (after.heapBytes - before.heapBytes) / 1000,
      redisGrowth: ((await stage.meter.read()).memory - redisBefore.memory) / 1000,
      seriesGrowth: after.metricSeries - before.metricSeries,
      longestScript,
    };
  };

export const waiters =
  (count: number, halfTimeOut: boolean): Measure =>
  async (stage) => {
    const processes = await stage.startOurs(PROCESSES);
    await serveQueue(stage, processes, WARM_UP_WAITERS, false);
    return withLongestScript(stage, processes, async () => {
      const rounds: Figures[] = [];
      while (rounds.length < (stage.settings.rounds ?? 3)) {
        rounds.push(await serveQueue(stage, processes, count, halfTimeOut));
      }
      return summarise(rounds);
    });
  };

/**
 * Fills the queue behind a holder, then lets it drain. The commands are those of the whole
 * episode, with queueing and timing out. The time is that of the draining.
 */
async function serveQueue(
  { meter }: Stage,
  processes: NodeProcess[],
  count: number,
  halfTimeOut: boolean,
): Promise<Figures> {
  const holder = processes[0]!;
  const job = { key: 'queue', count: count / processes.length, halfTimeOut };
  await holder.ask('take', { key: job.key, ttl: 30_000 });
  const before = await meter.read();
  await Promise.all(processes.map((each) => each.ask('enqueue', job)));
  const opened = await holder.ask('letGo');
  const served = await Promise.all(processes.map((each) => each.ask('served')));
  const { commands } = await meter.since(before);

  const grants = served.reduce((sum, each) => sum + each.grants, 0);
  const drainTime = Math.max(...served.map((each) => each.lastGrant)) - opened;
  return { commandsPerGrant: commands / grants, timePerGrant: (drainTime * 1000) / grants };
}
