// The entry point of the worker thread.
import { createRequire } from 'node:module';
import { hostname } from 'node:os';
import { resolve } from 'node:path';
import { parentPort, workerData } from 'node:worker_threads';
import type { LockStore, StoreConnection } from '../../contract/store.js';
import { systemClock } from '../../core/clock.js';
import { withDeadline } from '../../core/deadline.js';
import { RemoteCredentials } from './credentials.js';
import type { Command, Opened, Report } from './protocol.js';
import { Watchdog } from './watchdog.js';

type OpenCommand = Command & { type: 'open' };

const port = parentPort!;
const report = (message: Report) => port.postMessage(message);
const sessions = new Map<string, { connection: StoreConnection; timeout: number }>();
const credentials = new Map<string, RemoteCredentials>();
const watchdogs = new Map<number, Watchdog>();

port.on('message', (command: Command) => {
  switch (command.type) {
    case 'open':
      return void open(command).then(report);
    case 'credentials':
      return credentials.get(command.session)?.onReply(command);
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

async function open(command: OpenCommand): Promise<Opened> {
  const { session, timeout } = command;
  let of: 'setup' | 'store' = 'setup';
  try {
    if (!sessions.has(session)) {
      sessions.set(session, { connection: connect(command), timeout });
    }
    of = 'store';
    await withDeadline(sessions.get(session)!.connection.ping(), timeout, () => {
      throw new Error(`no reply in ${timeout} ms`);
    });
    return { type: 'opened', session };
  } catch (error) {
    return { type: 'opened', session, failure: { of, message: (error as Error).message } };
  }
}

function connect({ session, recipe, hasCredentials, timeout }: OpenCommand): StoreConnection {
  const { file, factory } = recipe;
  const args = hasCredentials ? [...recipe.args, credentialsOf(session)] : recipe.args;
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

function credentialsOf(session: string): RemoteCredentials['get'] {
  const remote = new RemoteCredentials((argument) =>
    report({ type: 'needs-credentials', session, argument }),
  );
  credentials.set(session, remote);
  return remote.get;
}

async function close(session: string): Promise<void> {
  const { connection } = sessions.get(session) ?? {};
  sessions.delete(session);
  credentials.get(session)?.stop();
  await connection?.close().catch(() => undefined);
  if (sessions.size === 0) process.exit();
}
