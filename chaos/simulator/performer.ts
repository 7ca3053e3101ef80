import { once } from 'node:events';
import { LockError, type LockHandle, LockLostError } from 'nestjs-distributed-lock';
import { outcomeOf } from '../history.js';
import { CallRecord, type Nesting, OUTSIDE } from './call-record.js';
import { ScopeRecord } from './scope-record.js';
import type { SimulatedProcess } from './process.js';
import { type LockStep, spell, type Step } from './tasks.js';
import type { World } from './world.js';

const THROWN = new Error('The work failed');
const CANCELLED = new Error('The caller gave up');

/** Makes the calls that steps describe, and records what it sees. */
export class Performer {
  constructor(
    private readonly world: World,
    private readonly process: SimulatedProcess,
  ) {}

  async perform(steps: Step[], nesting: Nesting = OUTSIDE, lock?: LockHandle): Promise<void> {
    const { clock, locks } = this.process;
    const start = (step: Step, around = nesting) => this.perform([step], around);
    for (const step of steps) {
      switch (step.do) {
        case 'sleep':
          await clock.sleep(step.ms);
          // A look at the lock must do no harm, whenever it comes.
          void lock?.held;
          break;
        case 'block':
          this.process.stall('block', step.ms);
          void lock?.held;
          break;
        case 'extend':
          // A loss shows again when the call ends.
          await lock!.extend(step.ttl).catch(ignoreLockErrors);
          break;
        case 'throw':
          throw THROWN;
        case 'together':
          await Promise.all(step.steps.map((one) => start(one)));
          break;
        case 'unawaited':
          for (const one of step.steps) this.process.spawn(() => start(one));
          break;
        case 'detached':
          for (const one of step.steps)
            this.process.spawn(() => locks.detach(() => start(one, OUTSIDE)));
          break;
        case 'scope':
          await this.#scope(step.steps, nesting);
          break;
        case 'keep-handle':
          await this.#keepHandle(step, nesting);
          break;
        case 'elect':
          await this.#elect(step);
          break;
        default:
          await this.#lock(step, nesting);
      }
    }
  }

  async #lock(
    step: LockStep,
    nesting: Nesting,
    work = (inside: Nesting, lock: LockHandle) => this.perform(step.steps, inside, lock),
  ): Promise<void> {
    if (step.do !== 'withLock') return (await this.#acquire(step, nesting))();
    const call = new CallRecord(this.world, this.process, step, nesting);
    const { keys, options } = this.#argumentsOf(step);
    const body = async (lock: LockHandle) => {
      call.enter(lock);
      await work(call.inside, lock).finally(() => call.leave());
      if (step.transfer) await this.#transfer(lock, step, call);
      return 'ok';
    };
    const result = this.process.locks.withLock(keys, body, options);
    await this.#settle(
      call,
      result.then((outcome) => (outcome ? 'ok' : 'LOCK_BUSY')),
    );
  }

  /** Resolves a function that does the work, releases the handle and records the outcome. */
  async #acquire(step: LockStep, nesting: Nesting): Promise<() => Promise<void>> {
    const call = new CallRecord(this.world, this.process, step, nesting);
    const { keys, options } = this.#argumentsOf(step);
    const method = step.do as 'acquire' | 'tryAcquire';
    return this.#use(this.process.locks[method](keys, options), step, call);
  }

  async #use(granted: Promise<LockHandle | null>, step: LockStep, call: CallRecord) {
    const lock = await granted.catch(() => null);
    if (!lock) {
      // `tryAcquire` does not say why it is busy, so this may be a deadlock.
      await this.#settle(
        call,
        granted.then(() => (call.mayDeadlock ? 'ended' : 'LOCK_BUSY')),
      );
      return () => Promise.resolve();
    }
    call.enter(lock);
    const finish = async () => {
      try {
        await lock.run(() => this.perform(step.steps, call.inside, lock));
      } catch (error) {
        call.leave();
        await lock.release().catch(ignoreLockErrors);
        throw error;
      }
      call.leave();
      await (step.transfer ? this.#transfer(lock, step, call) : lock.release());
      return 'ok';
    };
    return () => this.#settle(call, finish());
  }

  async #keepHandle({ outer, handle, steps }: Step & { do: 'keep-handle' }, nesting: Nesting) {
    let release: (() => Promise<void>) | undefined;
    await this.#lock(outer, nesting, async (inside) => {
      release = await this.#acquire(handle, inside);
    });
    await this.perform(steps, nesting);
    await release?.();
  }

  async #scope(steps: Step[], nesting: Nesting): Promise<void> {
    const { locks } = this.process;
    // An inner scope ends with the outermost.
    if (nesting.scope?.isOpen)
      return void (await locks.scope(() => this.perform(steps, nesting)).catch(expectLoss));
    const scope = new ScopeRecord(this.world, this.process, nesting);
    const work = () => this.perform(steps, { ...nesting, scope }).finally(() => scope.leave());
    scope.settle(await locks.scope(work).then(() => undefined, expectLoss));
  }

  async #elect({ key, ttl, ms }: Step & { do: 'elect' }): Promise<void> {
    const { locks, clock } = this.process;
    const options = { ttl, wait: Infinity };
    const step: LockStep = { do: 'withLock', keys: [{ key, mode: 'write' }], options, steps: [] };
    const record = () => new CallRecord(this.world, this.process, step, OUTSIDE);
    const campaign = record();
    let term = record();
    const lead = async (lock: LockHandle) => {
      term.enter(lock);
      if (!lock.signal.aborted) await once(lock.signal, 'abort');
      term.leave();
      term.settle(lock.signal.reason instanceof LockLostError ? 'LOCK_LOST' : 'ended');
      term = record();
    };
    const election = locks.elect(spell(key), lead, { ttl, store: this.world.storeOf(key) });
    await clock.sleep(ms);
    await election.stop();
    for (const call of [campaign, term]) call.settle('ended');
  }

  async #transfer(lock: LockHandle, step: LockStep, call: CallRecord): Promise<void> {
    if (lock.degraded) return lock.release();
    const { ttl, adopters } = step.transfer!;
    const sentAt = this.process.clock.trueTime;
    call.isPassedOn = true;
    const ticket = await lock.transfer({ ttl });
    const validUntil = sentAt + 0.98 * ttl;
    const reservation = call.reserve(validUntil, ttl);
    let adoptions = 0;

    for (const { process: index, after } of adopters) {
      const adopter = this.world.processes[index]!;
      const adopt = async () => {
        const {
          keys,
          options: { permits, weight },
        } = step;
        const options = { ttl: step.options.ttl, wait: 0, permits, weight };
        const next: LockStep = { do: 'acquire', keys, options, steps: step.steps };
        reservation.end(adopter.clock.trueTime);
        const record = new CallRecord(this.world, adopter, next, OUTSIDE);
        const granted = adopter.locks.adopt(ticket, { ttl: options.ttl });
        const error: unknown = await granted.then(
          () => undefined,
          (error: unknown) => error,
        );
        const mayBeGone =
          adopters.length > 1 || adopter.clock.trueTime > validUntil || this.world.mayLoseLocks;
        if (error instanceof LockLostError && mayBeGone) return record.settle('ended');
        // An old snapshot can bring a used ticket back.
        if (!error && ++adoptions > 1 && !this.world.mayLoseLocks)
          this.world.complain(`${record.id} adopted a used ticket`);
        await (
          await new Performer(this.world, adopter).#use(granted, next, record)
        )();
      };
      adopter.spawnAt(this.process.clock.trueTime + after, adopt);
    }
  }

  #argumentsOf({ keys, options, cancelAfter }: LockStep) {
    let signal: AbortSignal | undefined;
    if (cancelAfter !== undefined) {
      const controller = new AbortController();
      void this.process.clock.sleep(cancelAfter).then(() => controller.abort(CANCELLED));
      signal = controller.signal;
    }
    const { mode } = keys[0]!;
    return {
      keys: keys.map((one) => {
        const key = spell(one.key, options);
        return one.mode === mode ? key : { key, mode: one.mode };
      }),
      options: { ...options, mode, signal, store: this.world.storeOf(keys[0]!.key) },
    };
  }

  #settle(call: CallRecord, outcome: Promise<string>): Promise<void> {
    return outcome.then(
      (known) => call.settle(known),
      (error: unknown) => call.settle(this.#outcomeOf(error, call), String(error)),
    );
  }

  #outcomeOf(error: unknown, call: CallRecord): string {
    if (error === THROWN) return 'ended';
    if (error === CANCELLED) return 'cancelled';
    const outcome = outcomeOf(error);
    // Nested calls that wait for each other's turns are refused as a mistake of the program.
    const isTurnCycle =
      outcome === 'LOCK_USAGE' && call.mayDeadlock && /deadlock/.test(String(error));
    const isExpected = outcome === 'LOCK_STORE' && (this.process.isClosing || call.isPassedOn);
    return isTurnCycle || isExpected ? 'ended' : outcome;
  }
}

function ignoreLockErrors(error: unknown): void {
  if (!(error instanceof LockError) || error.code === 'LOCK_USAGE') throw error;
}

function expectLoss(error: unknown): LockLostError {
  if (error instanceof LockLostError) return error;
  throw error;
}
