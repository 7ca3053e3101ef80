import { LockUsageError } from '../../core/errors.js';
import { checkOptionNames } from '../../core/validation.js';
import { storeOptionsFromQuery } from '../kit/url-options.js';
import { OPTION_NAMES } from './settings.js';
import type { SqlStoreOptions } from './settings.js';

/**
 * Takes the store's options out of a URL, and leaves the rest to the driver. `given` options win.
 * @param schemes The first one is the store's name.
 */
export function readUrl(
  url: string,
  schemes: readonly string[],
  given: SqlStoreOptions,
): [url: string, options: SqlStoreOptions] {
  const [address = '', ...rest] = url.trim().split('?');
  if (!schemes.some((scheme) => address.toLowerCase().startsWith(`${scheme}://`))) {
    throw new LockUsageError(`The URL for ${schemes[0]}Store must start with ${schemes[0]}://`);
  }
  checkOptionNames(`${schemes[0]}Store`, given, OPTION_NAMES);
  const query = new URLSearchParams(rest.join('?'));
  const options = storeOptionsFromQuery<SqlStoreOptions>(Object.fromEntries(query), OPTION_NAMES);
  for (const name of OPTION_NAMES) query.delete(name);
  return [query.size > 0 ? `${address}?${query.toString()}` : address, { ...options, ...given }];
}
