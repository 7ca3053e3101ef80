import type { Client } from 'pg';
import type { CallListener } from '../dialect.js';

const RECONNECT_PAUSE = 1000;

export const channelOf = (session: string): string => `lock_${session}`;

/** Receives a session's notifications on a connection of its own, outside the pool. */
export class CallReceiver {
  private client?: Client;
  private notBefore = 0;

  constructor(private readonly createClient: () => Client) {}

  /** Is called for every waiter, so a lost connection is replaced only while it is needed. */
  listen(session: string, listener: CallListener): void {
    if (this.client || performance.now() < this.notBefore) return;
    const client = (this.client = this.createClient());
    const drop = () => {
      if (this.client !== client) return;
      void this.stopFor(RECONNECT_PAUSE);
      listener.listening(false);
    };
    client.on('error', drop).on('end', drop);
    client.on('notification', ({ payload }) => listener.called(Number(payload)));
    this.subscribe(client, session, listener).catch(drop);
  }

  close(): Promise<void> {
    return this.stopFor(Infinity);
  }

  private async subscribe(client: Client, session: string, listener: CallListener): Promise<void> {
    await client.connect();
    // A pooler greets with a process id of its own making, and would lend our LISTEN to others.
    const { rows } = await client.query<{ pid: unknown }>('SELECT pg_backend_pid() AS pid');
    const { processID } = client as Client & { processID?: number };
    if (Number(rows[0]?.pid) !== processID) return this.close();
    await client.query(`LISTEN ${client.escapeIdentifier(channelOf(session))}`);
    if (this.client === client) listener.listening(true);
  }

  private async stopFor(pause: number): Promise<void> {
    const { client } = this;
    this.client = undefined;
    this.notBefore = performance.now() + pause;
    await client?.end();
  }
}
