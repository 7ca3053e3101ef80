import type { Redis } from 'ioredis';
import { isDenied } from './faults.js';
import { Link, patienceFor } from './link.js';
import type { Setup } from './options.js';

export interface InboxDuties {
  hear(message: string): void;
  /** Messages sent before now may have been missed. */
  subscribed(): void;
}

/** Hears what other sessions' scripts have to tell this one. */
export class Inbox {
  readonly link: Link;
  private listening = false;
  private warned = false;

  constructor(
    template: Redis,
    private readonly setup: Setup,
    private readonly duties: InboxDuties,
  ) {
    this.link = new Link(template, patienceFor(setup.timeout), {
      greet: () => this.subscribe(),
      probe: () => this.subscribe(),
      changed: () => (this.listening &&= this.link.state === 'ready'),
    });
    this.link.client.on('message', (_, message: string) => duties.hear(message));
  }

  private async subscribe(): Promise<void> {
    const { layout, session, listener } = this.setup;
    try {
      await this.link.client.subscribe(layout.channels + session);
      if (!this.listening) this.duties.subscribed();
      this.listening = true;
    } catch (error) {
      if (!isDenied(error)) throw error;
      if (!this.warned) listener.warn('The Redis user may not subscribe, so waiters have to poll');
      this.warned = true;
    }
  }
}
