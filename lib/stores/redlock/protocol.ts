import { defineScript } from '../redis-client/commands/script.js';
import type { Copy } from './voting/attempt.js';
import { lua } from './lua.generated.js';
import type { AcquireMode } from './voting/tally.js';

/** One request to votes.lua. */
export interface Request {
  readonly operation: 'acquire' | 'extend' | 'release' | 'inspect' | 'evict';
  readonly copy: Copy;
  readonly millis: number;
  readonly mode: AcquireMode | undefined;
  readonly deadline: number;
}

/** A waiter that has gone without a key for this many ms makes later ones yield. */
const STARVATION = 200;

export const VOTES = defineScript(`local STARVATION = ${STARVATION}\n${lua.votes}`, lua);

export const SCRIPT_COMMANDS = [
  ...['time', 'get ?', 'getrange ? 0 0', 'set ? 0 x', 'exists ?'],
  ...['pttl ?', 'pexpire ? x', 'del ?'],
];

/** The store's own names have the byte 255, which never occurs in a key. */
export const ownName = (prefix: string, name: string): Buffer =>
  Buffer.concat([Buffer.from(prefix), Buffer.of(255), Buffer.from(name)]);

/** Lays batches out for one server. Every key that the script touches is declared. */
export class Encoder {
  /** As of the last script that looked. Only then is each waiter's note worth its key. */
  anyStarving = false;
  private readonly fixedKeys: Buffer[];

  constructor(private readonly prefix: string) {
    this.fixedKeys = ['run', 'evicted', 'starving'].map((name) => ownName(prefix, name));
  }

  encode(header: unknown[], batch: Request[], resent: boolean) {
    const keys: (string | Buffer)[] = [...this.fixedKeys];
    for (const { copy } of batch) keys.push(this.prefix + copy.attempt.key);
    const requests = batch.map(({ operation, copy, millis, mode }) => {
      const { key, id } = copy.attempt;
      if (operation !== 'acquire') return [operation, id, `${millis}`, copy.generation, resent];
      const needsNote = typeof mode === 'number' && (this.anyStarving || mode > STARVATION);
      const noteIndex = needsNote ? keys.push(ownName(this.prefix, `starving:${key}`)) : 0;
      return [operation, id, `${millis}`, `${mode}`, noteIndex];
    });
    return { keys, args: [JSON.stringify([header, ...requests])] };
  }
}
