import { LockUsageError } from '../../engine/errors.js';
import { storeOptionsFromQuery } from '../url-options.js';
import { OPTION_NAMES } from './settings.js';
import type { SqlStoreOptions } from './settings.js';

/** Checks the scheme only, since a driver knows its own URLs best. The error quotes none of it. */
export function checkUrl(url: string, kind: string, schemes: readonly string[]): string {
  const trimmed = url.trim();
  if (schemes.some((scheme) => trimmed.toLowerCase().startsWith(`${scheme}://`))) return trimmed;
  throw new LockUsageError(`The URL for ${kind}Store must start with ${schemes[0]}://`);
}

/** Takes the store's options out of a URL, and leaves the other parameters to the driver. */
export function splitUrl(url: string): [url: string, options: SqlStoreOptions] {
  const [address = '', ...rest] = url.split('?');
  const query = new URLSearchParams(rest.join('?'));
  const options = storeOptionsFromQuery<SqlStoreOptions>(Object.fromEntries(query), OPTION_NAMES);
  for (const name of OPTION_NAMES) query.delete(name);
  return [query.size > 0 ? `${address}?${query.toString()}` : address, options];
}
