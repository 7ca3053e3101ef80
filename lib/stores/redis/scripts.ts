import { createHash } from 'node:crypto';
import { WAITER_TTL } from '../../contract/store.js';
import { lua } from './lua.generated.js';

export interface Script {
  readonly source: string;
  readonly sha: string;
}

/** Redis has no modules for scripts, so `--#include name` stands for the text of `name.lua`. */
function assemble(main: string): Script {
  const body = main.replace(/--#include (\w+)/g, (_, name: keyof typeof lua) => lua[name]);
  const source = `local WAITER_TTL = ${WAITER_TTL}\n${body}`;
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}

export const BATCH = assemble(lua.batch);
export const INSPECT = assemble(lua.inspect);
