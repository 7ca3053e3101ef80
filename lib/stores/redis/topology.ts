import type { Redis } from 'ioredis';
import { Inbox } from './inbox.js';
import type { InboxDuties } from './inbox.js';
import type { Setup } from './options.js';
import { Primary } from './primary.js';
import { delayWitness, sentinelWitness } from './witnesses.js';

/** Knows which server holds which names, and owns the connections. */
export interface Topology {
  primaryFor(base: string): Primary | undefined;
  /** Why there is no primary. */
  readonly fault?: unknown;
  /** A server has turned a request away, so the layout may have changed. */
  doubt(): void;
  close(): void;
}

export interface TopologyDuties extends InboxDuties {
  /** A connection came or went, or names have moved. */
  changed(): void;
}

/** One primary at a time: at a fixed address, or wherever Sentinel says. */
export class SingleTopology implements Topology {
  private readonly primary: Primary;
  private readonly inbox: Inbox;
  private server?: string;

  constructor(template: Redis, setup: Setup, duties: TopologyDuties) {
    const { sentinels } = template.options;
    const witness = sentinels ? sentinelWitness(template, setup) : delayWitness(setup);
    this.inbox = new Inbox(template, setup, duties);
    this.primary = new Primary(template, setup, witness, () => {
      this.followPrimary();
      duties.changed();
    });
  }

  primaryFor(): Primary {
    return this.primary;
  }

  doubt(): void {
    // A primary that finds itself demoted reconnects, which looks the address up again.
  }

  close(): void {
    this.primary.link.close();
    this.inbox.link.close();
  }

  /** The old server may still be up, and would keep the inbox in silence. */
  private followPrimary(): void {
    const server = this.primary.visit?.server ?? this.server;
    if (this.server && server !== this.server) this.inbox.link.drop(new Error('Primary changed'));
    this.server = server;
  }
}
