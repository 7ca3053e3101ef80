import { createHash } from 'node:crypto';

export interface Script {
  readonly source: string;
  readonly sha: string;
}

/** Redis has no modules for scripts, so `--#include name` stands for the text of `files[name]`. */
export function defineScript(main: string, files: Record<string, string> = {}): Script {
  const source = main.replace(/--#include (\w+)/g, (_, name: string) => files[name]!);
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}
