import type { Redis } from 'ioredis';
import { isDenied } from '../errors.js';
import { Connection, idleTimeoutFor } from '../connection.js';
import type { ClientSetup } from '../setup.js';

export interface SubscriberEvents {
  message(message: string): void;
  /** Messages sent before now may have been missed. */
  subscribed(): void;
}

/** Hears what other sessions' scripts have to tell this one. */
export class Subscriber {
  readonly connection: Connection;
  private listening = false;
  private warned = false;

  constructor(
    template: Redis,
    private readonly setup: ClientSetup,
    private readonly events: SubscriberEvents,
  ) {
    this.connection = new Connection(template, idleTimeoutFor(setup.timeout), {
      handshake: () => this.subscribe(),
      probe: () => this.subscribe(),
      changed: () => (this.listening &&= this.connection.state === 'ready'),
    });
    this.connection.client.on('message', (_, message: string) => events.message(message));
  }

  private async subscribe(): Promise<void> {
    const { channel, listener } = this.setup;
    try {
      await this.connection.client.subscribe(channel);
      if (!this.listening) this.events.subscribed();
      this.listening = true;
    } catch (error) {
      if (!isDenied(error)) throw error;
      if (!this.warned) listener.warn('The Redis user may not subscribe, so waiters have to poll');
      this.warned = true;
    }
  }
}
