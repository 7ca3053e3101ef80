import { fork } from 'node:child_process';
import type { Database } from '../src/database.js';
import { serveDatabase } from './shared-database.js';

/** Runs `work` with the URLs of `count` shop processes that share `database`, then stops them. */
export async function withReplicas(
  count: number,
  database: Database,
  work: (urls: string[]) => Promise<void>,
): Promise<void> {
  const replicas = Array.from({ length: count }, () =>
    fork(new URL('replica.ts', import.meta.url)),
  );
  try {
    const started = replicas.map((replica) => {
      serveDatabase(database, replica);
      return new Promise<string>((resolve, reject) => {
        replica.on('message', ({ url }: { url?: string }) => url && resolve(url));
        replica.on('exit', () => reject(new Error('A replica failed to start')));
      });
    });
    await work(await Promise.all(started));
  } finally {
    for (const replica of replicas) replica.kill();
  }
}
