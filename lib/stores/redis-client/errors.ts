/** A mistake in the set-up, so requests fail at once instead of waiting for a retry. */
export class SetupError extends Error {}

const hasCode = (codes: RegExp) => (error: unknown) => codes.test((error as Error).message);

/** The user may not run the command, or the server has renamed it or does not offer it. */
const isUnavailable = hasCode(
  /^NOPERM |unknown (sub)?command|unsupported|not (supported|allowed|available|implemented)|disabled/i,
);
export const isScriptMissing = hasCode(/^NOSCRIPT /);
export const isMoved = hasCode(/^MOVED /);
export const isDemoted = hasCode(/(^|-)(READONLY|UNBLOCKED|MASTERDOWN|ERR WAIT cannot) /);

/** The server did nothing, and may well do it a moment later or elsewhere. */
export const wasTurnedAway = hasCode(
  /^(NOSCRIPT|MOVED|ASK|TRYAGAIN|CLUSTERDOWN|LOADING|BUSY|READONLY) /,
);

export const isUnauthorized = hasCode(
  /^(WRONGPASS|NOAUTH|NOPERM|ERR invalid password|ERR DB index)/,
);

export const isLasting = (error: unknown): boolean =>
  error instanceof SetupError || isUnauthorized(error);

/** The server's own answer, as opposed to a broken connection. */
export const isReply = (error: unknown): boolean => (error as Error).name === 'ReplyError';

/** Resolves `undefined` where the server does not let this user run the command. */
export async function ifAvailable<T>(reply: Promise<T>): Promise<T | undefined> {
  try {
    return await reply;
  } catch (error) {
    if (isReply(error) && isUnavailable(error)) return undefined;
    throw error;
  }
}

/** A copy that is safe to log: ioredis attaches the command's arguments, and Redis quotes keys. */
export function redacted(error: unknown): Error {
  const { message, code } = error as NodeJS.ErrnoException;
  const text = (message || code || 'Redis is unreachable')
    .replace(/'.*' (key|channel)/s, '$1')
    .replace(' and retry is disabled', '')
    .replace(/,? with args beginning with.*/s, '');
  return new Error(text);
}
