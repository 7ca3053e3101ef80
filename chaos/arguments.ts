import { InvalidArgumentError } from 'commander';
import ms, { type StringValue } from 'ms';

const atLeast =
  (least: number, parse: (text: string) => number, what: string) => (text: string) => {
    const value = text.trim() ? parse(text) : NaN;
    if (!Number.isSafeInteger(value) || value < least) {
      throw new InvalidArgumentError(`Expected ${what} of at least ${least}.`);
    }
    return value;
  };
export const count = (least: number) => atLeast(least, Number, 'a whole number');
export const duration = (least: number) =>
  atLeast(least, (text) => ms(text as StringValue), "a duration, such as '30s' or a number of ms,");
