import { inspect } from 'node:util';
import ms from 'ms';
import { LONGEST_DELAY } from './clock.js';
import { LockUsageError } from './errors.js';

/** Milliseconds, or text such as `'5s'` or `'2 minutes'`. */
export type Duration = number | string;

export function invalid(option: string, expected: string, value: unknown): LockUsageError {
  const shown = inspect(value, { depth: 0, maxStringLength: 40, breakLength: Infinity });
  return new LockUsageError(`Option "${option}" must be ${expected}, but is ${shown}`);
}

/** Reads a duration as whole milliseconds. */
export function duration(
  option: string,
  value: Duration,
  { min = 0, endless = false } = {},
): number {
  const text = typeof value === 'string' && value.trim();
  const millis: unknown = text ? ms(text as ms.StringValue) : value;
  if (endless && millis === Infinity) return Infinity;
  if (typeof millis === 'number' && millis >= min && millis <= LONGEST_DELAY) {
    return Math.ceil(millis);
  }
  const range = `from ${min} ms to 24 days${endless ? ', or Infinity' : ''}`;
  throw invalid(option, `a duration such as 500 or '5s', ${range}`, value);
}

export function wholeNumber(option: string, value: number, min: number, max = Infinity): number {
  if (Number.isSafeInteger(value) && value >= min && value <= max) return value;
  const range = max === Infinity ? `of at least ${min}` : `from ${min} to ${max}`;
  throw invalid(option, `a whole number ${range}`, value);
}

export function oneOf<const T>(option: string, value: unknown, allowed: readonly T[]): T {
  if (allowed.includes(value as T)) return value as T;
  throw invalid(option, allowed.map((choice) => inspect(choice)).join(' or '), value);
}

/** Refuses unknown names, since a misspelt option would silently leave its default in force. */
export function checkOptionNames(owner: string, options: object, known: readonly string[]): void {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw new LockUsageError(`The options of ${owner} must be an object`);
  }
  for (const name in options) {
    if (known.includes(name)) continue;
    throw new LockUsageError(`Unknown option "${name}" for ${owner}; it takes ${known.join(', ')}`);
  }
}
