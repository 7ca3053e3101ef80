import { execFileSync } from 'node:child_process';
import { availableParallelism } from 'node:os';
import type { NodeProcess } from '../run/node-process.js';
import type { Stage } from '../run/stage.js';

const LAST_CORE = availableParallelism() - 1;

function pin(pid: number, cores: string): void {
  if (process.platform === 'linux') execFileSync('taskset', ['-apc', cores, String(pid)]);
}

/** SLOWLOG counts wall time, so Redis gets a core that no client can take from it in mid-script. */
export async function withLongestScript<T>(
  { meter }: Stage,
  clients: NodeProcess[],
  action: () => Promise<T>,
): Promise<T & { longestScript: number }> {
  const redis = await meter.pid();
  for (const { pid } of clients) pin(pid, `0-${Math.max(0, LAST_CORE - 1)}`);
  pin(redis, `${LAST_CORE}`);
  try {
    return await meter.withLongestScript(action);
  } finally {
    pin(redis, `0-${LAST_CORE}`);
  }
}
