import { LockUsageError } from '../../core/errors.js';
import { COMMON_OPTIONS, mergeOptions } from '../kit/options.js';
import { addressOf } from '../redis-client/connection/dial.js';
import { readClientOptions } from '../redis-client/config/setup.js';
import type { ClientOptions } from '../redis-client/config/setup.js';
import { isCluster, readTarget } from '../redis-client/config/target.js';
import type { RawClient, ServerTarget } from '../redis-client/config/target.js';
import type { StoreSyntax } from '../redis-client/config/url.js';

export type RedlockStoreOptions = ClientOptions;

export const URL_SYNTAX: StoreSyntax<RedlockStoreOptions> = {
  owner: 'redlockStore',
  options: [...COMMON_OPTIONS, 'restartGrace'],
};

export type Settings = ReturnType<typeof readSettings>;

export function readSettings(targets: readonly ServerTarget[], given: RedlockStoreOptions) {
  const options = mergeOptions('redlockStore', [...URL_SYNTAX.options, 'credentials'], given);
  // With an even number, redlock never settles a tied vote.
  if (!Array.isArray(targets) || targets.length % 2 === 0) {
    throw new LockUsageError(
      'redlockStore needs an array of an odd number of Redis servers, such as 3 or 5',
    );
  }
  const servers = targets.map(readServer);
  if (new Set(servers.map(({ options }) => addressOf(options))).size < servers.length) {
    throw new LockUsageError('redlockStore needs independent servers, but one is listed twice');
  }
  return { ...readClientOptions(options), servers };
}

function readServer(target: ServerTarget): RawClient {
  if (!target) throw new LockUsageError('Each server of redlockStore must be a URL or a client');
  const { template, urlOptions = {} } = readTarget(target, URL_SYNTAX);
  if (isCluster(template) || template.options.sentinels) {
    throw new LockUsageError(
      'redlockStore needs single servers; use redisStore for a replicated one',
    );
  }
  const [misplaced] = Object.keys(urlOptions);
  if (misplaced) {
    throw new LockUsageError(`"${misplaced}" is not an option of one server of redlockStore`);
  }
  return template;
}
