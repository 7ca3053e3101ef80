import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import type { Plugin } from 'esbuild';
import type { Violation } from '../checker/index.js';

interface Mutant {
  file: string;
  /** Each pattern must match the source. */
  edits: [pattern: RegExp, replacement: string][];
  /** What the simulator has to report. */
  symptom: Violation['type'];
}

/** Faults that can be put into the library, to show that the simulator finds them. */
export const MUTANTS = {
  /** Work starts on the short lease of a hand-over. */
  'short-lease': {
    file: 'lib/engine/acquire/waiter.ts',
    edits: [[/grant\.ttl >= claim\.ttl &&/, '']],
    symptom: 'overlap',
  },
  /** The process's own stall counts against a request's deadline. */
  'stall-blamed-on-store': {
    file: 'lib/core/deadline.ts',
    edits: [[/firedAt - dueAt > JITTER/, 'false']],
    symptom: 'groundless-store-error',
  },
  /** Only the waiter that polls learns of an outage. */
  'outage-as-busy': {
    file: 'lib/engine/acquire/waiter.ts',
    edits: [
      [/queues\.faultOf\(key\)/, 'queues.oldest(key) === this && $&'],
      [/fault \? call\.storeFailed\(key, fault\) : /, ''],
    ],
    symptom: 'false-busy',
  },
  /** A call behind a handle that a finished nested call has left ignores its `wait`. */
  'endless-turn': {
    file: 'lib/engine/ownership/frame.ts',
    edits: [[/frame\.children\.some\(isKeptByHandle\)/, 'false']],
    symptom: 'unsettled',
  },
  /** `maxHold` runs on a call's first key while it waits for the second. */
  'early-limits': {
    file: 'lib/engine/lease/lease.ts',
    edits: [[/!isOneOfSeveral && /, '']],
    symptom: 'groundless-loss',
  },
} satisfies Record<string, Mutant>;

export type MutantName = keyof typeof MUTANTS;

/** Changes the source on its way into a bundle. */
export function mutate(name: MutantName): Plugin {
  const { file, edits }: Mutant = MUTANTS[name];
  const load = async () => {
    let contents = await readFile(file, 'utf8');
    for (const [pattern, replacement] of edits) {
      if (!pattern.test(contents)) throw new Error(`${file} has no ${pattern}; update "${name}"`);
      contents = contents.replace(pattern, replacement);
    }
    return { contents, loader: 'ts' as const };
  };
  return {
    name,
    setup: (bundler) =>
      bundler.onLoad({ filter: /\.ts$/ }, ({ path }) =>
        path === resolve(file) ? load() : undefined,
      ),
  };
}
