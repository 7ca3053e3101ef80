import { LONGEST_RUN, POLL_INTERVAL, WAITER_TTL } from '../../contract/store.js';
import { defineScript } from '../redis-client/commands/script.js';
import { lua } from './lua.generated.js';

/** How long the server remembers that a socket was abandoned. */
const EPOCH_TTL = 120_000;

/** About how many fields one sweep visits. */
const SWEEP_PAGE = 100;

const CONSTANTS = { EPOCH_TTL, LONGEST_RUN, POLL_INTERVAL, SWEEP_PAGE, WAITER_TTL };

const preamble = `local ${Object.keys(CONSTANTS).join()} = ${Object.values(CONSTANTS).join()}\n`;

const operations = defineScript(lua.operations, lua).source;

export const BATCH = defineScript(preamble + lua.batch, { ...lua, operations });
export const INSPECT = defineScript(preamble + lua.inspect, lua);
export const LIST = defineScript(lua.list);
export const LEGACY_STATUS = defineScript(lua.legacyStatus);
export const LEGACY_HOLDERS = defineScript(lua.legacyHolders);

/** What the scripts cannot do without, with `?` for a key that does not exist and `x` to stop a write. */
export const SCRIPT_COMMANDS = [
  'time',
  'get ?',
  'hget ? 0',
  'hmget ? 0',
  'hset ? 0 0 x',
  'hdel ? 0',
  'hscan ? 0',
];
