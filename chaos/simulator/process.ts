import { AsyncLocalStorage } from 'node:async_hooks';
import { LockService, memoryStore } from 'nestjs-distributed-lock';
import { LockEngine } from '../../lib/engine/engine.js';
import { casStore } from '../../lib/stores/kit/cas/index.js';
import { Random } from '../random.js';
import { Link } from './link.js';
import { ProcessClock } from './virtual-time.js';
import type { World } from './world.js';

const withNoLocks = AsyncLocalStorage.snapshot();

/** A real engine, with a clock and a link of its own. */
export class SimulatedProcess {
  readonly clock: ProcessClock;
  readonly link: Link;
  readonly locks: LockService;
  isClosing = false;
  /** How many of its callers have yet to end. */
  running = 0;
  /** Calls that the engine's events show as waiting or holding. */
  unfinished = 0;

  constructor(
    private readonly world: World,
    readonly pid: number,
  ) {
    const { time, scenario, servers } = world;
    const random = new Random(scenario.seed, `process${pid}`);
    // Leases allow for a difference of 1% between a process's clock and the store's.
    this.clock = new ProcessClock(time, random.between(0, 1e6), 0.995 + 0.01 * random.fraction());
    this.link = new Link(time, this.clock, random);
    const [store, second] = servers.map((server) =>
      casStore({
        kind: 'simulated',
        connect: (context) => server.connect(context, this.link),
        restartGrace: scenario.restartGrace,
      }),
    );
    const options = {
      store: store!,
      stores: { second: second! },
      breaker: scenario.breaker,
      shutdownTimeout: Infinity,
      localStore: memoryStore,
    };
    this.locks = new LockService(new LockEngine(options, this.clock, () => random.fraction()));
    // A session's id seeds the store's jitter, and the engine takes it from the system's entropy.
    for (const session of this.locks.engine.sessions.values()) {
      Object.assign(session, { id: random.between(2 ** 44, 2 ** 48 - 1).toString(16) });
    }
    this.#observe();
  }

  /** Starts a caller now, in the calling context. */
  spawn(caller: () => Promise<unknown>): void {
    this.running++;
    caller()
      .catch((error: Error) => this.world.complain(`Process ${this.pid} threw ${error.stack}`))
      .finally(() => this.running--);
  }

  /** Starts a caller that holds nothing, at the true time `at`. */
  spawnAt(at: number, caller: () => Promise<unknown>): void {
    const arrival = () => new Promise<void>((resolve) => this.clock.deliver(at, resolve));
    withNoLocks(() => this.spawn(() => arrival().then(caller)));
  }

  stall(fault: string, ms: number): void {
    const { pid, clock } = this;
    this.world.record(
      { type: 'fault', fault, effects: ['stall'], at: clock.trueTime, ms, pid },
      this,
    );
    clock.stall(ms);
  }

  crash(): void {
    const { pid, clock } = this;
    this.world.record(
      { type: 'fault', fault: 'kill', effects: ['crash'], at: clock.trueTime, ms: 0, pid },
      this,
    );
    clock.isAlive = false;
  }

  close(): void {
    this.isClosing = true;
    this.spawn(() => this.locks.close());
  }

  #observe(): void {
    const { events } = this.locks;
    events.on('attempt', () => this.unfinished++);
    events.on('failed', () => this.unfinished--);
    events.on('released', () => this.unfinished--);
  }
}
