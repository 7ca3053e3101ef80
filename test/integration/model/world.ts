import { currentLock, type LockHandle, type LockService } from 'nestjs-distributed-lock';
import { deferred, until } from '../../support/until.js';
import { type Access, ACCESSES, KeyModel, mayNest } from './model.js';

export type Step =
  | { do: 'ask'; client: number; access: Access; waits: boolean }
  | { do: 'nest'; pick: number; access: Access }
  | { do: 'release' | 'cancel' | 'expire'; pick: number }
  | { do: 'evict' };

interface Caller {
  readonly locks: LockService;
  readonly access: Access;
  readonly cancel: AbortController;
  readonly finish: () => void;
  /** `waiting`, `held`, then `ok`, `cancelled` or an error's code. */
  state: string;
  /** The end that the model has ruled for it. */
  end?: string;
  lock?: LockHandle;
}

/** Plays steps on one key and on its model, and compares the two after each. */
export class World {
  private readonly model = new KeyModel<Caller>();
  private readonly callers: Caller[] = [];
  private readonly grants: Caller[] = [];

  constructor(
    private readonly clients: LockService[],
    private readonly key: string,
  ) {}

  async play(steps: Step[]): Promise<void> {
    try {
      for (const step of steps) {
        await this.take(step);
        await this.compare();
      }
      while (this.model.holders.length > 0) {
        await this.take({ do: 'release', pick: 0 });
        await this.compare();
      }
      this.checkTokens();
    } finally {
      for (const { cancel, finish } of this.callers) {
        cancel.abort();
        finish();
      }
    }
  }

  /** How each call ended. */
  get ends(): string[] {
    return this.callers.map(({ state }) => state);
  }

  private async take(step: Step): Promise<void> {
    const { holders, queue } = this.model;
    if (step.do === 'ask') return this.ask(this.clients[step.client]!, step.access, step.waits);
    if (step.do === 'evict') {
      expect(await this.clients[0]!.forceRelease(this.key)).toBe(holders.length > 0);
      return this.end('LOCK_LOST', ...holders);
    }
    const among = step.do === 'cancel' ? queue : holders;
    const caller = among[step.pick % among.length];
    if (!caller) return;
    switch (step.do) {
      case 'nest':
        return this.nest(caller, step.access);
      case 'release':
        return this.end('ok', caller);
      case 'cancel':
        caller.cancel.abort({ code: 'cancelled' });
        return this.end('cancelled', caller);
      case 'expire':
        // Its lease is fixed, so this makes it run out now. Under load it does before the reply.
        await caller.lock!.extend(10).catch((error) => expect(error.code).toBe('LOCK_LOST'));
        await until(() => !caller.lock!.held, { interval: 2 });
        return this.end('LOCK_LOST', caller);
    }
  }

  private ask(locks: LockService, access: Access, waits: boolean): void {
    const { promise, resolve: finish } = deferred();
    const caller: Caller = {
      locks,
      access,
      finish,
      cancel: new AbortController(),
      state: 'waiting',
    };
    this.callers.push(caller);
    const work = (lock: LockHandle) => (Object.assign(caller, { lock, state: 'held' }), promise);
    const wait = waits ? Infinity : 0;
    locks
      .withLock(this.key, work, {
        ...access,
        wait,
        ttl: '10m',
        renew: false,
        signal: caller.cancel.signal,
      })
      .then(
        () => (caller.state = 'ok'),
        (error) => (caller.state = error.code),
      );
    const answer = this.model.ask(caller, waits);
    if (answer.startsWith('LOCK_')) caller.end = answer;
  }

  private async nest({ locks, lock, access: outer }: Caller, inner: Access): Promise<void> {
    const outcome = await lock!.run(() =>
      locks
        .withLock(this.key, () => currentLock().token, { ...inner, wait: 0 })
        .catch((error) => error.code),
    );
    expect(outcome).toBe(mayNest(outer, inner) ? lock!.token : 'LOCK_USAGE');
  }

  private end(end: string, ...callers: Caller[]): void {
    for (const caller of callers) {
      caller.end = end;
      caller.finish();
    }
    this.model.leave(...callers);
  }

  private async compare(): Promise<void> {
    const { holders, queue } = this.model;
    this.grants.push(...holders.filter((holder) => !this.grants.includes(holder)));
    const modes = (callers: Caller[]) => callers.map(({ access }) => access.mode);
    const expected = {
      callers: this.callers.map((one) => one.end ?? (holders.includes(one) ? 'held' : 'waiting')),
      holders: modes(holders),
      waiters: modes(queue),
    };
    const agrees = async () => {
      const stored = await this.clients[0]!.inspect(this.key);
      expect({
        callers: this.ends,
        holders: stored.holders.map(({ mode }) => mode),
        waiters: stored.waiters.map(({ mode }) => mode),
      }).toEqual(expected);
      return true;
    };
    await until(agrees, { interval: 1, timeout: 10_000 });
  }

  private checkTokens(): void {
    const exclusive = this.grants.filter(({ access }) => access === ACCESSES.write);
    const tokens = exclusive.map(({ lock }) => lock!.token);
    expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
  }
}
