import type { LockMode } from '../contract/store.js';
import { LockUsageError } from '../core/errors.js';
import { maskKey } from '../core/key-mask.js';
import { keyText, modesOf, orderKeys, shardOf } from '../core/keys.js';
import type { LockKey } from '../core/keys.js';
import { Call } from './call.js';
import type { Plan } from './call.js';
import { checkNote, checkSupport } from './options.js';
import type { LockOptions } from './options.js';

/** The options that differ from call to call, and so are not part of a plan. */
export type CallOptions = Pick<LockOptions, 'shardBy' | 'signal' | 'note'> & { ticket?: string };

/** Works out a call's concrete keys and its label. */
export function createCall(plan: Plan, key: LockKey, options?: CallOptions): Call {
  const { shards, namespace, name } = plan.settings;
  const suffix = shards === undefined ? '' : `:${shardOf(options?.shardBy, shards)}`;
  const keyPrefix = namespace === false ? '' : `${namespaceText(namespace)}:`;
  const keys = orderKeys(key, keyPrefix, suffix);
  // The shard number would make the mask take a name before it for a plain word.
  const label = name ?? maskKey(keys[0]!.slice(keyPrefix.length, keys[0]!.length - suffix.length));
  const modes = modesOf(key, plan.settings.mode, keyPrefix, suffix);
  if (!options && !modes && !keyPrefix) return new Call(keys, label, plan);

  const { signal, note, ticket } = options ?? {};
  if (modes) checkModes(plan, new Set(modes.values()));
  if (note !== undefined) checkNote(note, plan.session.store);
  return new Call(keys, label, plan, { signal, note: note || undefined, ticket, modes, keyPrefix });
}

export function namespaceText(namespace: string | (() => unknown)): string {
  if (typeof namespace === 'string') return namespace;
  const given = namespace();
  // Or every call without a tenant would share the namespace "false".
  return keyText(given === false ? undefined : given, 'The result of option "namespace"');
}

function checkModes({ settings, session }: Plan, modes: Set<LockMode>): void {
  if (settings.permits > 1) {
    throw new LockUsageError('Option "permits" cannot be combined with mode "read"');
  }
  for (const mode of modes) checkSupport({ ...settings, mode }, session.store);
}
