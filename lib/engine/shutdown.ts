import { uptime } from 'node:process';
// The real one: a test's fake timers must not hold up `app.close()`.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Acquirer } from './acquirer.js';
import type { LockEngine } from './engine.js';
import type { StoreLink } from './store-link.js';

const CHECK_INTERVAL = 5;

/** Closes an engine without ever freeing a lock under running work. */
export class Shutdown {
  electionsStopped = false;
  private drained: Promise<void> | undefined;
  private closed: Promise<void> | undefined;

  constructor(
    private readonly engine: LockEngine,
    private readonly acquirer: Acquirer,
    private readonly timeout: number,
  ) {}

  stopElections(): void {
    this.electionsStopped = true;
    for (const election of this.engine.elections) void election.stop();
  }

  drain(): Promise<void> {
    return (this.drained ??= this.waitForHolders());
  }

  close(): Promise<void> {
    return (this.closed ??= this.drain().then(async () => {
      await Promise.all(this.links.map(disconnect));
    }));
  }

  private get links(): StoreLink[] {
    return [...this.engine.links.values()];
  }

  private async waitForHolders(): Promise<void> {
    const { links, acquirer } = this;
    this.stopElections();
    acquirer.refuseNewCalls();
    await until(
      () => acquirer.isIdle && links.every(({ holders }) => holders.size === 0),
      this.timeout,
    );

    acquirer.failWaitingCalls();
    const overdue = links.flatMap(({ holders }) => holders.all());
    for (const { hold } of overdue) hold.abandon();
    if (overdue.length > 0) {
      const message = `${overdue.length} lock(s) were still held after shutdownTimeout; their signals were aborted`;
      this.engine.events.emit('warning', message);
    }
    await Promise.all(links.map(releasesSent));
  }
}

async function disconnect(link: StoreLink): Promise<void> {
  if (link.holders.size === 0 || !link.store.capabilities.sessionBound) return link.close();
  // Closing the session would free the locks of work that still runs.
  link.holders.onEmpty = () => void releasesSent(link).then(() => link.close());
}

async function releasesSent(link: StoreLink): Promise<void> {
  // A relay releases its lease a moment after its last holder has left.
  await sleep(0);
  await until(() => link.releasing === 0, link.timeout);
}

async function until(condition: () => boolean, timeout: number): Promise<void> {
  const deadline = uptime() + timeout / 1000;
  while (!condition() && uptime() < deadline) await sleep(CHECK_INTERVAL);
}
