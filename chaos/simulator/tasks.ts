import type { LockMode, LockOptions } from 'nestjs-distributed-lock';
import type { Random } from '../random.js';

/** What a caller does. It is plain data, so that a failing seed can print it. */
export type Step =
  | LockStep
  | { do: 'sleep' | 'block'; ms: number }
  | { do: 'extend'; ttl: number }
  | { do: 'throw' }
  /** Starts its steps side by side. Only `together` waits for them. */
  | { do: 'together' | 'unawaited' | 'detached'; steps: Step[] }
  | { do: 'scope'; steps: Step[] }
  /** Keeps a handle that was acquired inside `outer` until `steps` are done. */
  | { do: 'keep-handle'; outer: LockStep; handle: LockStep; steps: Step[] }
  | { do: 'elect'; key: string; ttl: number; ms: number };

export interface LockStep {
  do: 'withLock' | 'acquire' | 'tryAcquire';
  keys: { key: string; mode: LockMode }[];
  options: Options;
  cancelAfter?: number;
  steps: Step[];
  /** The lock ends as a ticket, which each of `adopters` tries after so many ms. */
  transfer?: { ttl: number; adopters: { process: number; after: number }[] };
}

/** Durations are numbers, and `ttl` and `wait` are always given. */
export interface Options extends Omit<LockOptions, 'signal' | 'retry'> {
  ttl: number;
  wait: number;
  maxHold?: number;
  holdAtLeast?: number;
  lazyRelease?: boolean | number;
  onBusy?: 'skip' | (() => undefined);
  retry?: { attempts: number; delay: number };
}

/** Each seed turns on a few of these. A fault in one feature then shows without the others' noise. */
export const FEATURES = [
  'handles',
  'several keys',
  'readers',
  'semaphores',
  'nesting',
  'any order',
  'strangers',
  'scopes',
  'barging',
  'lazy release',
  'fixed leases',
  'maxHold',
  'holdAtLeast',
  'extend',
  'retry',
  'fallback',
  'cancelling',
  'onBusy',
  'names',
  'second store',
  'tickets',
  'elections',
  'throwing',
  'blocking',
  'crowds',
] as const;

export type Feature = (typeof FEATURES)[number];

export const ALL_KEYS = ['a', 'b', 'c', 'd', 's', 't'];

export const storeOf = (key: string, features: readonly Feature[]): string =>
  features.includes('second store') && 'bdt'.includes(key) ? 'second' : 'default';

export const LONGEST_TTL = 30_000;
const PERMITS = 3;
const NAMESPACE = 'app';

/** The key to pass with these options, so that every call arrives at the same concrete one. */
export const spell = (key: string, { namespace, shards }: LockOptions = {}): string =>
  `${namespace ? '' : `${NAMESPACE}:`}${key}${shards ? '' : ':0'}`;

/** What surrounds a step that is being drawn. */
interface Surroundings {
  depth: number;
  /** The innermost hold on each key. */
  held: ReadonlyMap<string, { mode: LockMode; weight?: number }>;
  /** The highest key that is held or kept. Without `any order`, new keys come after it. */
  order: { highest: string };
  /** Calls in a scope share their ttl, since any of them may take the lease that it keeps. */
  scopeTtl?: number;
  /** A cycle through here cannot be detected, so no wait may be endless. */
  isOpaque?: boolean;
}

export class TaskGenerator {
  readonly #keys: string[];
  readonly #ttls: number[];

  constructor(
    private readonly random: Random,
    private readonly features: readonly Feature[],
    private readonly processes: number,
  ) {
    this.#keys = ALL_KEYS.slice(0, random.between(1, 4));
    this.#ttls = random.shuffled([1500, 4000, 9000, LONGEST_TTL]).slice(0, random.between(1, 2));
  }

  /** One caller's steps. */
  caller(): Step[] {
    const { random } = this;
    return this.#times(1, 4, (): Step[] => {
      const pause: Step = { do: 'sleep', ms: this.#duration(1000) };
      const outside: Surroundings = { depth: 0, held: new Map(), order: { highest: '' } };
      if (this.#uses('elections', 6)) {
        const [key, ttl] = [random.pick(this.#keys), random.pick(this.#ttls)];
        return [pause, { do: 'elect', key, ttl, ms: this.#duration(6000) }];
      }
      if (this.#uses('crowds', 40)) return [pause, this.#crowd(outside)];
      return [pause, this.#uses('scopes', 2) ? this.#scope(outside) : this.#lock(outside)];
    }).flat();
  }

  /** More calls on one key than a store lists in the key's own record. */
  #crowd(around: Surroundings): Step {
    const { keys, options } = this.#lock(around);
    const member = (): Step => ({
      do: 'withLock',
      keys: keys.slice(0, 1),
      options: { ...options, holdAtLeast: 0, wait: this.random.pick([100, Infinity, Infinity]) },
      steps: [{ do: 'sleep', ms: this.#duration(20) }],
    });
    return { do: 'together', steps: this.#times(35, 70, member) };
  }

  #scope(around: Surroundings): Step {
    const scopeTtl = around.scopeTtl ?? this.random.pick(this.#ttls);
    const inside = { ...around, depth: around.depth + 1, scopeTtl };
    const steps = this.#times(1, 3, () => this.#nested(inside));
    return { do: 'scope', steps: [...steps, { do: 'sleep', ms: this.#duration(3000) }] };
  }

  #lock(around: Surroundings, via = this.#via()): LockStep {
    const { random } = this;
    const { keys, permits, weight } = this.#claims(around);
    const options = { ...this.#options(around), permits, weight };
    if (via !== 'withLock') delete options.onBusy;
    const isStranger = options.reentrant === false;
    const held = new Map(around.held);
    for (const { key, mode } of keys) held.set(key, { mode, weight });
    const highest = [around.order.highest, ...keys.map(({ key }) => key)].sort().at(-1)!;
    // A scope keeps the key after the call has ended.
    if (around.scopeTtl) around.order.highest = highest;
    const inside: Surroundings = {
      ...around,
      depth: around.depth + 1,
      held,
      order: around.scopeTtl ? around.order : { highest },
      isOpaque: around.isOpaque || isStranger,
    };
    const step: LockStep = { do: via, keys, options, steps: [] };
    if (this.#uses('cancelling', 3)) step.cancelAfter = this.#duration(2000);

    if (around.depth === 0 && this.#uses('tickets', 2) && !options.lazyRelease) {
      const adopter = () => ({
        process: random.between(0, this.processes - 1),
        after: this.#duration(4000),
      });
      step.transfer = { ttl: random.pick([500, 3000]), adopters: this.#times(0, 2, adopter) };
      step.steps = [{ do: 'sleep', ms: this.#duration(3000) }];
    } else {
      step.steps = this.#times(0, 2, () => this.#work(inside, step));
      if (this.#uses('throwing', 4)) step.steps.push({ do: 'throw' });
    }
    return step;
  }

  #work(inside: Surroundings, { keys, options }: LockStep): Step {
    const { random } = this;
    if (inside.depth === 1 && this.#uses('extend', 3)) {
      return { do: 'extend', ttl: random.pick([1500, 6000, LONGEST_TTL]) };
    }
    if (this.#uses('blocking', 4)) return { do: 'block', ms: this.#duration(4000) };
    if (inside.depth < 3 && this.#uses('nesting', 2)) {
      if (!this.#uses('handles', 4)) return this.#nested(inside);
      const { ttl, permits, weight, onStoreDown } = options;
      const again = (via: LockStep['do']): LockStep => ({
        do: via,
        keys,
        options: { ttl, permits, weight, onStoreDown, wait: random.pick([0, 100]) },
        steps: [],
      });
      const steps = [again(random.pick(['withLock', 'tryAcquire']))];
      return { do: 'keep-handle', outer: again('withLock'), handle: again('acquire'), steps };
    }
    return { do: 'sleep', ms: this.#duration(Math.min(2 * options.ttl, 8000)) };
  }

  #nested(around: Surroundings): Step {
    const { random } = this;
    if (around.depth < 2 && this.#uses('scopes', 6)) return this.#scope(around);
    if (!random.oneIn(3)) return this.#lock(around);
    const how = random.pick(['together', 'together', 'unawaited', 'detached'] as const);
    const outside = { depth: around.depth, held: new Map(), order: { highest: '' } };
    const steps = this.#times(1, 3, () => this.#lock(how === 'detached' ? outside : around));
    return { do: how, steps };
  }

  #via(): LockStep['do'] {
    return this.#uses('handles', 2) ? this.random.pick(['acquire', 'tryAcquire']) : 'withLock';
  }

  /** Keys, with an access that the holds around them can admit. */
  #claims({ held, order }: Surroundings) {
    const { random } = this;
    const isAllowed = (key: string) =>
      held.has(key) || key >= order.highest || this.features.includes('any order');
    const semaphores = this.#uses('semaphores', 2) ? ['s', 't'].filter(isAllowed) : [];
    const plain = this.#keys.filter(isAllowed);
    const isSemaphore = semaphores.length > 0 || plain.length === 0;
    const candidates = isSemaphore ? ['s', 't'].filter(isAllowed) : plain;
    const count = this.#uses('several keys', 2) ? random.between(2, 3) : 1;
    const shuffled = random.shuffled(candidates);
    const store = storeOf(shuffled[0]!, this.features);
    const names = shuffled.filter((key) => storeOf(key, this.features) === store).slice(0, count);
    if (isSemaphore) {
      const weights = names.map((key) => held.get(key)?.weight ?? PERMITS);
      const keys = names.map((key) => ({ key, mode: 'write' as const }));
      return { keys, permits: PERMITS, weight: random.between(1, Math.min(...weights)) };
    }
    const reads = (key: string) => held.get(key)?.mode === 'read' || this.#uses('readers', 2);
    return { keys: names.map((key) => ({ key, mode: reads(key) ? 'read' : 'write' }) as const) };
  }

  #options({ depth, scopeTtl, isOpaque }: Surroundings): Options {
    const { random, features } = this;
    const ttl = scopeTtl ?? random.pick(this.#ttls);
    const options: Options = { ttl, wait: random.pick([0, 30, 1000, 5000, 5000, Infinity]) };
    if (this.#uses('barging', 1.2)) options.fair = random.oneIn(8);
    if (this.#uses('lazy release', 1.2)) options.lazyRelease = random.pick([true, 50, 50, 1000]);
    if (this.#uses('retry', 2)) options.retry = { attempts: random.between(1, 2), delay: 200 };
    if (this.#uses('onBusy', 2)) options.onBusy = random.pick(['skip', () => undefined]);
    if (this.#uses('names', 2)) Object.assign(options, { name: 'a name', note: 'a note' });
    if (this.#uses('names', 2)) options.namespace = random.pick([NAMESPACE, () => NAMESPACE]);
    if (this.#uses('names', 2)) Object.assign(options, { shards: 1, shardBy: 'anything' });
    if (features.includes('fallback') && (depth > 0 || !random.oneIn(4)))
      options.onStoreDown = 'local';
    if (!scopeTtl) {
      if (depth > 0 && this.#uses('strangers', 3)) options.reentrant = false;
      if (this.#uses('fixed leases', 2)) options.renew = false;
      if (this.#uses('maxHold', 2)) options.maxHold = random.pick([300, 3000]);
      if (this.#uses('holdAtLeast', 3)) options.holdAtLeast = random.pick([200, 2500]);
    }
    const mayHang = isOpaque || options.reentrant === false || features.includes('fallback');
    if (depth > 0 && mayHang) options.wait = Math.min(options.wait, 5000);
    return options;
  }

  /** As often a few ms as a few seconds, so that both races and timeouts happen. */
  #duration(longest: number): number {
    return Math.floor(longest ** this.random.fraction());
  }

  #uses(feature: Feature, oneIn: number): boolean {
    return this.features.includes(feature) && this.random.oneIn(oneIn);
  }

  #times<T>(least: number, most: number, draw: () => T): T[] {
    return Array.from({ length: this.random.between(least, most) }, draw);
  }
}
