import type { Effect } from '../history.js';
import type { Random } from '../random.js';
import { ALL_KEYS, spell } from './tasks.js';
import type { World } from './world.js';

export const FAULTS = [
  'stall',
  'stall-in-engine',
  'kill',
  'close',
  'refuse',
  'partition',
  'blackhole',
  'flaky',
  'wipe',
  'roll-back',
  'force-release',
] as const;

export interface Fault {
  fault: (typeof FAULTS)[number];
  at: number;
  ms: number;
  /** A fault of links hits all of them where this is absent. */
  pid?: number;
}

/** Schedules the fault, counting its time from `start`, and records it when it strikes. */
export function inflict(
  { fault, at, ms, pid }: Fault,
  world: World,
  start: number,
  random: Random,
): void {
  const { time, processes, servers, operator } = world;
  const victim = processes[pid ?? 0]!;
  const onVictim = (action: () => void) => void victim.clock.deliver(start + at, action);
  const strike = (effects: Effect[], impact: { ms: number; pid?: number }, action: () => void) =>
    void time.schedule(start + at, () => {
      world.record({ type: 'fault', fault, effects, at: time.now, ...impact });
      action();
    });

  switch (fault) {
    case 'stall':
      return onVictim(() => victim.stall(fault, ms));
    case 'stall-in-engine':
      return onVictim(() =>
        victim.clock.atReading(random.between(1, 40), () => victim.stall(fault, ms)),
      );
    case 'kill':
      return onVictim(() => victim.crash());
    case 'close':
      return onVictim(() => {
        world.record({ type: 'fault', fault, effects: [], at: time.now, ms: 0, pid: victim.pid });
        victim.close();
      });
    case 'wipe':
      return strike(['data-loss'], { ms: 0 }, () => servers.forEach((server) => server.wipe()));
    case 'roll-back':
      time.schedule(start + at - ms, () => servers.forEach((server) => server.takeSnapshot()));
      return strike(['data-loss'], { ms: 0 }, () => servers.forEach((server) => server.rollBack()));
    case 'force-release':
      return operator.spawnAt(start + at, async () => {
        const [key, at] = [random.pick(ALL_KEYS), time.now];
        await operator.locks.forceRelease(spell(key), { store: world.storeOf(key) });
        world.record({
          type: 'fault',
          fault,
          effects: ['force-release'],
          at,
          ms: time.now - at,
          key,
        });
      });
    default:
      return strike([fault === 'flaky' ? 'flaky' : 'outage'], { ms, pid }, () => {
        for (const { link } of pid === undefined ? processes : [victim]) {
          link.inflict({ kind: fault, until: time.now + ms });
        }
      });
  }
}
