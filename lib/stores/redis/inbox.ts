import type { Redis } from 'ioredis';
import { isDenied } from './faults.js';
import { Link, patienceFor } from './link.js';
import type { Setup } from './options.js';

export interface InboxDuties {
  /** Whether a grant in a message counts as it is. With replicas, only a waiter's own write does. */
  trustsGrants(): boolean;
  /** Messages sent before now may have been missed. */
  subscribed(): void;
}

/** Hears what scripts have to tell this session, and passes it on to the engine. */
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
    this.link.client.on('message', (_, message: string) => {
      for (const line of message.split('\n')) this.read(line);
    });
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

  private read(line: string): void {
    const { listener } = this.setup;
    const [news, ...numbers] = line.split(' ');
    const [id = NaN, token, ttl = 0, since = 0] = numbers.map(Number);
    if (news === 'lost') return listener.lost(id);
    // A lease that counts from long ago would run out before it could be renewed.
    const isFresh = performance.now() - since < ttl / 2;
    if (news === 'granted' && isFresh && this.duties.trustsGrants()) {
      listener.granted(id, { status: 'granted', token, ttl }, since);
    } else {
      listener.wake(id);
    }
  }
}
