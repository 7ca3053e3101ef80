import { WAITER_TTL } from '../../contract/store.js';
import { defineScript } from '../redis-client/script.js';
import { lua } from './lua.generated.js';

const assemble = (main: string) => defineScript(`local WAITER_TTL = ${WAITER_TTL}\n${main}`, lua);

export const BATCH = assemble(lua.batch);
export const INSPECT = assemble(lua.inspect);

/** Every command that the scripts run, with `?` for a key that does not exist and `x` to stop a write. */
export const SCRIPT_COMMANDS = [
  ...['time', 'get ?', 'mget ?', 'set ? 0 x', 'del ?', 'unlink ?', 'type ?', 'strlen ?'],
  ...['pttl ?', 'pexpire ? 0', 'pexpireat ? 0'],
  ...['hget ? 0', 'hset ? 0 0 x', 'hdel ? 0', 'hincrby ? 0 x', 'hscan ? 0'],
  ...['zadd ? x 0', 'zrem ? 0', 'zscore ? 0', 'zcard ?'],
  ...['zcount ? 0 0', 'zrange ? 0 0', 'zrangebyscore ? 0 0'],
];
