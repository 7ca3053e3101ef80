import type { Redis } from 'ioredis';
import { Subscriber } from './subscriber.js';
import type { Topology, TopologyEvents } from './topology.js';
import type { ClientSetup } from '../setup.js';
import { Primary } from '../primary.js';
import { delayVerifier, sentinelVerifier } from '../replication/primary-verifiers.js';

/** One primary at a time: at a fixed address, or wherever Sentinel says. */
export class SingleTopology implements Topology {
  private readonly primary: Primary;
  private readonly subscriber: Subscriber;
  private server?: string;

  constructor(template: Redis, setup: ClientSetup, events: TopologyEvents) {
    const { sentinels } = template.options;
    const verifier = sentinels ? sentinelVerifier(template, setup) : delayVerifier(setup);
    this.subscriber = new Subscriber(template, setup, events);
    this.primary = new Primary(template, setup, verifier, () => {
      this.followPrimary();
      events.changed();
    });
  }

  primaryFor(): Primary {
    return this.primary;
  }

  markStale(): void {
    // A primary that finds itself demoted reconnects, which looks the address up again.
  }

  close(): void {
    this.primary.connection.close();
    this.subscriber.connection.close();
  }

  /** The old server may still be up, and would keep the subscriber in silence. */
  private followPrimary(): void {
    const server = this.primary.incarnation?.id ?? this.server;
    if (this.server && server !== this.server)
      this.subscriber.connection.drop(new Error('Primary changed'));
    this.server = server;
  }
}
