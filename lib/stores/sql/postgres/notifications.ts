import type { Client } from 'pg';
import { systemClock } from '../../../core/clock.js';
import type { CasSubscriber } from '../../kit/cas/backend.js';
import { isDirect } from './pooler.js';

const RECONNECT_PAUSE = 1000;

export const channelOf = (session: string): string => `lock_${session}`;

/** Receives a session's notifications on a connection of its own, outside the pool. */
export class Subscriber {
  private client?: Client;
  private notBefore = 0;

  constructor(private readonly createClient: () => Client) {}

  /** Is called for every waiter, so a lost connection is replaced only while it is needed. */
  listen(session: string, listener: CasSubscriber): void {
    if (this.client || systemClock.now() < this.notBefore) return;
    const client = (this.client = this.createClient());
    const drop = () => {
      if (this.client !== client) return;
      void this.stopFor(RECONNECT_PAUSE);
      listener.listening(false);
    };
    client.on('error', drop).on('end', drop);
    client.on('notification', ({ payload }) => listener.notified(Number(payload)));
    this.subscribe(client, session, listener).catch(drop);
  }

  close(): Promise<void> {
    return this.stopFor(Infinity);
  }

  private async subscribe(client: Client, session: string, listener: CasSubscriber): Promise<void> {
    await client.connect();
    // A pooler would pass our LISTEN on to its other clients.
    const { rows } = await client.query(`SELECT 1 WHERE ${isDirect(client)}`);
    if (rows.length === 0) return this.close();
    await client.query(`LISTEN ${client.escapeIdentifier(channelOf(session))}`);
    if (this.client === client) listener.listening(true);
  }

  private async stopFor(pause: number): Promise<void> {
    const { client } = this;
    this.client = undefined;
    this.notBefore = systemClock.now() + pause;
    await client?.end();
  }
}
