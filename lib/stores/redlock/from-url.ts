import type { LockStore } from '../../contract/store.js';
import { readServersUrl } from '../redis-client/config/url.js';
import { redlockStore } from './index.js';
import { URL_SYNTAX } from './options.js';

export function fromUrl(url: string): LockStore {
  const { servers, urlOptions } = readServersUrl(url, 'redlock', URL_SYNTAX);
  return redlockStore(servers, urlOptions);
}
