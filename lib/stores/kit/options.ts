import type { StoreOptions } from '../../contract/store.js';
import { checkOptionNames, invalid, wholeNumber } from '../../core/validation.js';

/** The options that every store takes. */
export const COMMON_OPTIONS = ['prefix', 'tokenOffset'] as const;

/** Refuses unknown names. An option in code wins over the URL's, unless it is `undefined` or `null`. */
export function mergeOptions<Options extends object>(
  owner: string,
  names: readonly (keyof Options & string)[],
  inCode: Options,
  inUrl?: Options,
): Options {
  checkOptionNames(owner, inCode, names);
  const merged = names.map((name) => [name, inCode[name] ?? inUrl?.[name]]);
  return Object.fromEntries(merged.filter(([, value]) => value !== undefined)) as Options;
}

export function readCommonOptions(
  options: StoreOptions,
  defaultPrefix = 'lock:',
): Required<StoreOptions> {
  const { prefix = defaultPrefix, tokenOffset = 0 } = options;
  if (typeof prefix !== 'string' || !prefix.isWellFormed()) throw invalid('prefix', 'text', prefix);
  return { prefix, tokenOffset: wholeNumber('tokenOffset', tokenOffset, 0) };
}
