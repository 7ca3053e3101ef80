import type { Redis } from 'ioredis';

const PAGE_SIZE = 500;

export const escapeGlob = (text: string): string => text.replace(/[*?[\]\\]/g, '\\$&');

export const scanStep = (client: Redis, cursor: string, pattern: string) =>
  client.scan(cursor, 'MATCH', pattern, 'COUNT', PAGE_SIZE);

/** Yields the pages of a SCAN. A name may come twice. */
export async function* scan(
  step: (cursor: string, pattern: string) => Promise<[string, string[]]>,
  pattern: string,
): AsyncIterable<string[]> {
  let cursor = '0';
  do {
    const [next, names] = await step(cursor, pattern);
    yield names;
    cursor = next;
  } while (cursor !== '0');
}
