import { isPromise } from 'node:util/types';
import { LockUsageError } from '../../core/errors.js';
import type { KeyWithMode, LockKey } from '../../core/keys.js';
import { checkOptionNames, invalid, oneOf } from '../../core/validation.js';
import type { Plan } from '../../engine/call.js';
import type { CallOptions } from '../../engine/create-call.js';
import type { LockEngine } from '../../engine/engine.js';
import { BUILT_IN_SETTINGS, resolveSettings } from '../../engine/options.js';
import type { LockOptions } from '../../engine/options.js';
import { compileTemplate } from './key-template.js';
import type { TemplateSite } from './key-template.js';
import { parametersOf } from './parameters.js';

export type Method = (this: unknown, ...args: unknown[]) => unknown;

type FromCall<T> = (args: unknown[], instance: unknown) => T;

/** The options as they were given. Those that may depend on the arguments are not checked yet. */
type GivenOptions = Omit<LockOptions, 'signal' | 'note'> &
  Partial<Record<'key' | 'signal' | 'note' | 'when', unknown>>;

/** One use of `@DistributedLock`, checked and compiled when its class is defined. */
export interface LockedMethod {
  /** `Class.method`. */
  readonly name: string;
  readonly options: LockOptions;
  /** Stands for its calls, so that start-up can check their modes and note against the store. */
  readonly sample: { readonly key: LockKey; readonly options: CallOptions };
  /** Replaces the usual plan, which is `options` over the module's defaults. */
  readonly plan?: (engine: LockEngine) => Plan;
  readonly keyOf: FromCall<LockKey>;
  readonly callOptionsOf: FromCall<CallOptions> | undefined;
  readonly appliesTo: FromCall<boolean> | undefined;
}

export function describeLockedMethod(
  name: string,
  original: Method,
  given: GivenOptions,
): LockedMethod {
  return naming(name, () => {
    const { signal, note, when, ...options } = given ?? {};
    resolveSettings('@DistributedLock', options, BUILT_IN_SETTINGS);
    const { key, shardBy } = options;
    const site = { name, parameters: () => parametersOf(original) };
    const keyOf = compileKey(key, site);
    return {
      name,
      options: { ...options, name: options.name ?? labelOf(key as LockKey, name) },
      sample: sampleOf(key, note),
      keyOf,
      callOptionsOf: compileCallOptions({ shardBy, signal, note }, site),
      appliesTo: when === undefined ? when : compileWhen(when, name),
    };
  });
}

/** Adds the method's name to a usage error, since a start-up stack trace does not show it. */
export function naming<T>(name: string, check: () => T, decorator = '@DistributedLock'): T {
  try {
    return check();
  } catch (error) {
    if (!(error instanceof LockUsageError)) throw error;
    throw new LockUsageError(`${decorator} on ${name}: ${error.message}`, error.key);
  }
}

function sampleOf(key: unknown, note: unknown): LockedMethod['sample'] {
  const entries = Array.isArray(key) ? (key as Partial<KeyWithMode>[]) : [{}];
  return {
    key: entries.map(({ mode }, index) => ({ key: String(index), mode })),
    options: { shardBy: 0, note: typeof note === 'function' ? '' : (note as string | undefined) },
  };
}

function labelOf(key: LockKey | Method, methodName: string): string {
  if (typeof key === 'function') return methodName;
  if (typeof key === 'string') return key;
  return key.map((entry) => (typeof entry === 'string' ? entry : entry.key)).join(',');
}

function compileKey(key: unknown, site: TemplateSite): FromCall<LockKey> {
  if (typeof key === 'function') return fromArguments('key', key) as FromCall<LockKey>;
  if (isTemplate(key)) return compileTemplate(key, site);
  if (!Array.isArray(key) || key.length === 0) {
    throw invalid('key', 'a template, an array of templates or a function', key);
  }
  const renders = Array.from(key, (entry) => compileEntry(entry, site));
  return (args) => renders.map((render) => render(args));
}

function compileEntry(
  entry: unknown,
  site: TemplateSite,
): (args: unknown[]) => string | KeyWithMode {
  if (isTemplate(entry)) return compileTemplate(entry, site);
  const { key, mode } = (entry ?? {}) as Partial<KeyWithMode>;
  if (!isTemplate(key)) throw invalid('key', 'an array of templates or { key, mode }', entry);
  checkOptionNames('an entry of "key"', entry as object, ['key', 'mode']);
  if (mode !== undefined) oneOf('mode', mode, ['write', 'read']);
  const render = compileTemplate(key, site);
  return (args) => ({ key: render(args), mode });
}

function compileCallOptions(
  { shardBy, signal, note }: Pick<GivenOptions, 'shardBy' | 'signal' | 'note'>,
  site: TemplateSite,
): FromCall<CallOptions> | undefined {
  if (shardBy === undefined && signal === undefined && note === undefined) return undefined;
  const shardOf = shardBy === undefined ? shardBy : compileShardBy(shardBy, site);
  const signalOf = signal === undefined ? signal : compileSignal(signal, site.name);
  const noteOf = typeof note === 'function' ? fromArguments('note', note) : () => note;
  return (args, instance) => ({
    shardBy: shardOf?.(args, instance),
    signal: signalOf?.(args, instance),
    note: noteOf(args, instance) as string | undefined,
  });
}

function compileShardBy(shardBy: unknown, site: TemplateSite): FromCall<unknown> {
  if (typeof shardBy === 'function') return fromArguments('shardBy', shardBy);
  // Text without a placeholder would put every call on one shard.
  if (isTemplate(shardBy) && /[{<]/.test(shardBy)) return compileTemplate(shardBy, site);
  throw invalid('shardBy', "a template such as '{userId}', or a function", shardBy);
}

function compileSignal(signal: unknown, name: string): FromCall<AbortSignal | undefined> {
  const signalOf = fromArguments('signal', signal);
  return (args, instance) => {
    const given = signalOf(args, instance) as AbortSignal | undefined;
    if (given === undefined || typeof given?.addEventListener === 'function') return given;
    throw wrongResult(name, 'signal', 'an AbortSignal or undefined', given);
  };
}

function compileWhen(when: unknown, name: string): FromCall<boolean> {
  const condition = fromArguments('when', when);
  return (args, instance) => {
    const answer = condition(args, instance);
    if (isPromise(answer)) throw wrongResult(name, 'when', 'a boolean', answer);
    // Only `false` itself, so that a missing field does not turn the lock off.
    return answer !== false;
  };
}

function fromArguments(option: string, value: unknown): FromCall<unknown> {
  if (typeof value === 'function') return (args, instance): unknown => value.apply(instance, args);
  throw invalid(option, 'a function of the arguments', value);
}

/** Names only the type of the result, which comes from the arguments and may be personal data. */
function wrongResult(name: string, option: string, expected: string, result: unknown): Error {
  const type = isPromise(result) ? 'a promise' : `a value of type ${typeof result}`;
  return new LockUsageError(
    `@DistributedLock on ${name}: Option "${option}" must give ${expected}, but gave ${type}`,
  );
}

function isTemplate(value: unknown): value is string {
  return typeof value === 'string' && value !== '';
}
