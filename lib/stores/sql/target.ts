import { LockUsageError } from '../../engine/errors.js';

/** Checks the scheme only, since a driver knows its own URLs best. The error quotes none of it. */
export function checkUrl(url: string, kind: string, schemes: readonly string[]): string {
  const trimmed = url.trim();
  if (schemes.some((scheme) => trimmed.toLowerCase().startsWith(`${scheme}://`))) return trimmed;
  throw new LockUsageError(`The URL for ${kind}Store must start with ${schemes[0]}://`);
}
