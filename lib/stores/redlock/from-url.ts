import { LockUsageError } from '../../core/errors.js';
import { storeOptionsFromQuery } from '../kit/url-options.js';
import { redlockStore } from './index.js';
import { OPTION_NAMES } from './options.js';
import type { RedlockStoreOptions } from './options.js';

/** Everything but the hosts and the store's options goes to each server's URL as it was typed. */
export const fromUrl = (url: string) => {
  const [, credentials = '', hosts = '', db, search] = /\/\/([^/?]*@)?([^/?]*)([^?]*)(.*)/s.exec(
    url,
  )!;
  if (hosts.split(',').includes('')) throw new LockUsageError('The redlock URL lacks a host');
  const query = new URLSearchParams(search);
  const options = storeOptionsFromQuery<RedlockStoreOptions>(
    Object.fromEntries(query),
    OPTION_NAMES,
  );
  for (const name of OPTION_NAMES) query.delete(name);
  const urlOf = (host: string) => `redis://${credentials}${host}${db}?${query.toString()}`;
  return redlockStore(hosts.split(',').map(urlOf), options);
};
