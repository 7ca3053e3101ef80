// The entry point of the worker thread.
import { createRequire } from 'node:module';
import { hostname } from 'node:os';
import { resolve } from 'node:path';
import { parentPort, workerData } from 'node:worker_threads';
import type { LockStore, StoreConnection, StoreRecipe } from '../../contract/store.js';
import { systemClock } from '../../core/clock.js';
import { withDeadline } from '../../core/deadline.js';
import type { Command, Opened } from './protocol.js';
import { Watchdog } from './watchdog.js';

const port = parentPort!;
const sessions = new Map<string, { connection: StoreConnection; timeout: number }>();
const watchdogs = new Map<number, Watchdog>();

port.on('message', (command: Command) => {
  switch (command.type) {
    case 'open':
      return void open(command).then((opened) => port.postMessage(opened));
    case 'watch': {
      const { connection, timeout } = sessions.get(command.session) ?? {};
      if (connection) watchdogs.set(command.id, new Watchdog(command, connection, timeout!));
      return;
    }
    case 'forget':
      watchdogs.get(command.id)?.stop();
      return void watchdogs.delete(command.id);
    case 'close':
      return void close(command.session);
  }
});

async function open({ session, recipe, timeout }: Command & { type: 'open' }): Promise<Opened> {
  let of: 'setup' | 'store' = 'setup';
  try {
    if (!sessions.has(session)) {
      sessions.set(session, { connection: connect(recipe, session, timeout), timeout });
    }
    of = 'store';
    await withDeadline(sessions.get(session)!.connection.ping(), timeout, () => {
      throw new Error(`no reply in ${timeout} ms`);
    });
    return { session };
  } catch (error) {
    return { session, failure: { of, message: (error as Error).message } };
  }
}

function connect({ file, factory, args }: StoreRecipe, session: string, timeout: number) {
  const path = resolve(workerData as string, file);
  // `require` loads either module format.
  const factories = createRequire(path)(path) as Record<string, (...args: unknown[]) => LockStore>;
  const ignore = () => undefined;
  return factories[factory]!(...args).connect({
    session,
    host: hostname(),
    pid: process.pid,
    timeout,
    clock: systemClock,
    renewsOnly: true,
    listener: { granted: ignore, wake: ignore, lost: ignore, reconnected: ignore, warn: ignore },
  });
}

async function close(session: string): Promise<void> {
  const { connection } = sessions.get(session) ?? {};
  sessions.delete(session);
  await connection?.close().catch(() => undefined);
  if (sessions.size === 0) process.exit();
}
