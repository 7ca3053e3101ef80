import { CONTENDERS, type ContenderName } from '../contenders.js';
import type { Figures } from '../metrics.js';
import {
  isContended,
  processesOf,
  type Load,
  type Round,
  type Sample,
  type Tuning,
} from '../protocol.js';
import type { NodeProcess } from './node-process.js';
import type { RedisUsage } from './redis-meter.js';
import type { Stage } from './stage.js';
import { countOverlaps, countOverlapsWith, handOverTime, percentile, sum } from './statistics.js';

/** A contender with one choice of settings. */
export interface Entrant {
  contender: ContenderName;
  tuning: Tuning;
}

const WARM_UP = 800;

let roundsRun = 0;

/** Runs single rounds of one load. */
export class Heat {
  readonly #warm = new Set<string>();

  constructor(
    readonly stage: Stage,
    readonly load: Load,
    readonly duration: number,
  ) {}

  /** Starts and warms up the entrant where needed. Resolves `false` when it refuses the load. */
  async prepare(entrant: Entrant): Promise<boolean> {
    const isNew = !this.stage.has(entrant.contender);
    const variant = JSON.stringify(entrant);
    if (!isNew && this.#warm.has(variant)) return true;

    // A contended load makes too few cycles for the compiler to see the hot paths.
    const load: Load = { kind: this.load.kind, keys: 'fresh', callers: 16 };
    const full = Math.min(WARM_UP, this.duration * 4) * (CONTENDERS[entrant.contender].warmUp ?? 1);
    const round = this.#round(entrant, isNew ? full : Math.min(full, WARM_UP) / 8, load);
    const team = await this.#team(entrant);
    const accepted = await Promise.all(team.map((member, index) => member.prepare(round(index))));
    if (accepted.includes(false)) return false;
    if (this.load.cold) return true;
    await Promise.all(team.map((member, index) => member.run(round(index))));
    this.#warm.add(variant);
    return true;
  }

  async run(entrant: Entrant, duration = this.duration): Promise<Figures> {
    if (this.load.cold) await this.stage.dismiss();
    await this.prepare(entrant);
    const { meter } = this.stage;
    const team = await this.#team(entrant);
    const round = this.#round(entrant, duration);
    const before = await meter.read();
    const samples = await Promise.all(team.map((member, index) => member.run(round(index))));
    const usage = await meter.since(before);

    const error = samples.find((sample) => sample.firstError)?.firstError;
    if (error) console.error(`${entrant.contender} failed a call: ${error}`);
    // Calls and timers that are still going would disturb the others' rounds.
    const leftTimers = CONTENDERS[entrant.contender].leavesTimers && isContended(this.load);
    if (leftTimers || samples.some((sample) => sample.unfinished > 0)) {
      await this.stage.dismiss((contender) => contender === entrant.contender);
    }
    return figuresOf(samples, this.load, meter.isActive ? usage : undefined);
  }

  /** Resolves the CPU profile of the entrant's first process. */
  async profile(entrant: Entrant): Promise<string> {
    await this.prepare(entrant);
    const team = (await this.#team(entrant)) as NodeProcess[];
    const round = this.#round(entrant, this.duration * 3);
    return (
      await Promise.all(team.map((member, index) => member.ask('profile', round(index))))
    )[0]!;
  }

  #team({ contender }: Entrant) {
    return this.stage.team(contender, processesOf(this.load));
  }

  #round({ tuning }: Entrant, duration: number, load = this.load): (index: number) => Round {
    const namespace = (roundsRun++).toString(36).padStart(3, '0');
    const { writeEvery, processes = 1 } = this.load;
    const writing: Load = {
      ...load,
      kind: 'mutex',
      ...(load === this.load && { callers: 1, pause: writeEvery }),
    };
    return (processIndex) => {
      const isWriter = writeEvery !== undefined && processIndex === processes;
      return { load: isWriter ? writing : load, tuning, duration, namespace, processIndex };
    };
  }
}

function figuresOf(samples: Sample[], load: Load, redis?: RedisUsage): Figures {
  const writer = load.writeEvery ? samples.at(-1) : undefined;
  const total = (field: 'throughput' | 'cycles' | 'failed' | 'unfinished' | 'cpuTime') =>
    sum(samples.map((sample) => sample[field]));
  const perCycle = (amount: number) => amount / Math.max(total('cycles'), 1);
  const waits = Float64Array.from(samples.flatMap((sample) => sample.waits)).sort();
  const holds = samples.map((sample) => sample.holds);
  return {
    throughput: total('throughput'),
    p50: percentile(waits, 0.5),
    p99: percentile(waits, 0.99),
    longestWait: waits.at(-1),
    failed: total('failed'),
    unfinished: total('unfinished'),
    clientCpu: perCycle(total('cpuTime') * 1000),
    ...(load.nested && { cycleTime: 1e6 / total('throughput') }),
    ...(isContended(load) && { overlaps: countOverlaps(holds.flat(), load.kind) }),
    ...(writer && {
      overlaps: countOverlapsWith(writer.holds, holds.slice(0, -1).flat()),
      writerWait: percentile(Float64Array.from(writer.waits).sort(), 0.99),
    }),
    ...(load.keys === 'one' && !writer && { handOver: handOverTime(holds) }),
    ...(redis && {
      redisCpu: perCycle(redis.cpu),
      commands: perCycle(redis.commands),
      // Rounded, so that a renewal or health check that falls into the round is no extra trip.
      roundTrips: Math.round(perCycle(redis.roundTrips) * 100) / 100,
    }),
  };
}
