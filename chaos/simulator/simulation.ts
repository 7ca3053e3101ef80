import { POLL_INTERVAL, WAITER_TTL } from 'nestjs-distributed-lock';
import { check, type Limits, type Violation } from '../checker/index.js';
import type { HistoryEvent } from '../history.js';
import { STORE_TIMEOUT } from '../limits.js';
import { Random } from '../random.js';
import { inflict } from './faults.js';
import { Performer } from './performer.js';
import { drawScenario, type Scenario } from './scenario.js';
import { ALL_KEYS, LONGEST_TTL, spell } from './tasks.js';
import { World } from './world.js';

export interface Simulation {
  scenario: Scenario;
  history: HistoryEvent[];
  violations: Violation[];
}

/** Tighter than those of the chaos run, since no busy machine has a say here. */
const LIMITS: Limits = {
  tolerance: (ttl) => 0.98 * ((2 * ttl) / 3),
  lifetime: (ttl) => Math.max(ttl, WAITER_TTL),
  reconnect: 250,
  recovery: POLL_INTERVAL + 250,
  detection: POLL_INTERVAL + STORE_TIMEOUT + 250,
  grace: 2000 + POLL_INTERVAL,
  latency: 150,
};

/** When the callers start, which is after the grace period of the new servers. */
const START = 2200;
/** A run in which nothing has happened for this long is stuck. */
const PATIENCE = 4 * LONGEST_TTL;
/** More events than this mean a loop that takes no time. */
const MOST_EVENTS = 2e6;

/** Plays out a seed, and checks its history. */
export async function simulate(seed: number): Promise<Simulation> {
  const scenario = drawScenario(seed);
  const world = new World(scenario);
  const random = new Random(seed, 'faults');
  const { operator, processes } = world;
  for (const store of operator.locks.storeNames) {
    operator.spawn(() => operator.locks.withLock('warm-up', () => {}, { store }));
  }
  for (const process of processes) {
    const performer = new Performer(world, process);
    for (const steps of scenario.callers[process.pid]!) {
      process.spawnAt(START, () => performer.perform(steps));
    }
  }
  for (const fault of scenario.faults) inflict(fault, world, START, random);

  if (await finish(world)) await checkRemains(world);
  const { history } = world;
  return {
    scenario,
    history,
    violations: [...check(history, LIMITS), ...checkCycle(scenario, history)],
  };
}

/** Runs until every caller of a live process has ended, and resolves whether they have. */
async function finish(world: World): Promise<boolean> {
  const { time, processes, operator } = world;
  const everyone = [...processes, operator];
  const hasEnded = () => everyone.every(({ clock, running }) => running === 0 || !clock.isAlive);
  const start = time.now;
  const isStuck = () =>
    time.now > Math.max(start, world.lastRecordAt) + PATIENCE || time.events > MOST_EVENTS;
  await time.runUntil(() => hasEnded() || isStuck());
  if (!hasEnded()) world.complain(`The run is stuck after ${time.events} events`);
  return hasEnded();
}

/** No key may be taken once its claims have had time to end, and a closed engine has no timer. */
async function checkRemains(world: World): Promise<void> {
  const { time, scenario, operator, processes } = world;
  const faultsEnd = Math.max(
    ...processes.map(({ clock }) => clock.trueTime),
    ...scenario.faults.map(({ at, ms }) => START + at + ms),
  );
  // With no fault, only a ticket, `holdAtLeast` or a lazy release keeps a key, for up to 3 s.
  const mayLeak = scenario.faults.some(({ fault }) => fault !== 'close');
  operator.spawnAt(faultsEnd + (mayLeak ? LONGEST_TTL : 0) + 3500, () =>
    Promise.all(
      ALL_KEYS.map(async (key) => {
        const state = await operator.locks.inspect(spell(key), { store: world.storeOf(key) });
        if (state.holders.length + state.waiters.length > 0)
          world.record({ type: 'leftover', key, state });
      }),
    ),
  );
  await finish(world);

  const live = processes.filter(({ clock }) => clock.isAlive);
  for (const process of live) process.spawnAt(time.now, () => Promise.resolve(process.close()));
  await finish(world);
  const timersAfter = async (ms: number) => {
    const end = time.now + ms;
    await time.runUntil(() => time.nextAt > end);
    return live.map(({ clock }) => [...clock.timers].map(({ keepsAlive }) => ({ keepsAlive })));
  };
  const [soon, later] = [await timersAfter(10), await timersAfter(2 * LONGEST_TTL)];
  for (const [index, { pid, locks, unfinished }] of live.entries()) {
    const remains = {
      holders: locks.engine.holders().length,
      unfinished,
      timersThatKeepItAlive: soon[index]!.filter(({ keepsAlive }) => keepsAlive).length,
      timersThatRecur: later[index]!.length,
    };
    if (Object.values(remains).every((count) => count === 0)) continue;
    world.record({ type: 'leftover', key: `Process ${pid}`, state: remains });
  }
}

function checkCycle({ cycle }: Scenario, history: HistoryEvent[]): Violation[] {
  if (!cycle) return [];
  const delays = history.flatMap((event) =>
    event.type === 'settle' && event.outcome === 'deadlock'
      ? [Math.round(event.at - START - cycle.closesAt)]
      : [],
  );
  if (delays.length === 1 && delays[0]! <= cycle.within) return [];
  const message = `A cycle got ${delays.length} refusals, after [${delays.join(', ')}] ms`;
  return [{ type: 'false-deadlock', message }];
}
