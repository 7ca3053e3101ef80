import type { Redis } from 'ioredis';
import { lua } from './lua.generated.js';

/** The fields of INFO. */
export type Info = Partial<Record<string, string>>;

/** Replicas acknowledge every second, so one that is this many seconds behind is out of touch. */
const SILENT_LAG = 3;

export function parseInfo(text: string): Info {
  const fields = [...text.matchAll(/^(\w+):(.*)$/gm)];
  return Object.fromEntries(fields.map(([, name, value]) => [name, value])) as Info;
}

/** How many replicas follow the primary's writes, unlike those still copying its data or silent. */
export function countReplicas(info: Info): number {
  const isInSync = (replica = '') =>
    Number(/state=online.*lag=(\d+)/.exec(replica)?.[1]) < SILENT_LAG;
  return Object.keys(info).filter((name) => /^slave\d+$/.test(name) && isInSync(info[name])).length;
}

/** Whether it carries on another run's stream of writes, of which it may have missed the end. */
export const wasPromoted = (info: Info): boolean => Number(info.second_repl_offset) >= 0;

/** The least time in ms that the server can have been up. It counts in whole seconds of its clock. */
export function leastUptime(info: Info): number {
  const intoSecond = (Number(info.server_time_usec ?? 0) / 1000) % 1000;
  return Math.max(0, (Number(info.uptime_in_seconds ?? 0) - 1) * 1000 + intoSecond);
}

/** A script that is denied a command stops halfway, so rights are checked before any runs. */
export async function deniedCommands(
  client: Redis,
  name: string,
  commands: readonly string[],
): Promise<string[]> {
  return (await client.eval(lua.rights, 0, name, ...commands)) as string[];
}
