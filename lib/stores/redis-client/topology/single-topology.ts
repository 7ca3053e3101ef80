import type { Redis } from 'ioredis';
import type { Connection } from '../connection/connection.js';
import { Primary } from '../primary.js';
import { DelayVerifier } from '../replication/delay-verifier.js';
import { SentinelVerifier } from '../replication/sentinel-verifier.js';
import type { ClientSetup } from '../config/setup.js';
import type { Ticker } from '../connection/ticker.js';
import { subscribe } from './subscriber.js';
import { SuccessorWatch } from './successor-watch.js';
import type { Topology, TopologyEvents } from './topology.js';

/** One primary at a time: at a fixed address, or wherever Sentinel says. */
export class SingleTopology implements Topology {
  private readonly primary: Primary;
  private readonly subscriber: Connection | undefined;
  private readonly successorWatch: SuccessorWatch;
  private serverId?: string;

  constructor({ options }: Redis, setup: ClientSetup, ticker: Ticker, events: TopologyEvents) {
    this.subscriber = subscribe(options, setup, ticker, events);
    this.primary = new Primary(options, setup, ticker, {
      verifier: options.sentinels ? new SentinelVerifier(options, setup) : new DelayVerifier(setup),
      isClustered: false,
      shardKey: () => setup.shardKeys[0]!,
      changed: () => {
        this.followPrimary();
        events.changed();
      },
    });
    this.successorWatch = new SuccessorWatch(this.primary, options, setup, ticker);
  }

  primaryFor(): Primary {
    return this.primary;
  }

  markStale(): void {
    // A primary that finds itself demoted reconnects, which looks the address up again.
  }

  close(): void {
    this.successorWatch.close();
    this.primary.close();
    this.subscriber?.close();
  }

  /** The old server may still be up, and the subscriber would hear nothing there. */
  private followPrimary(): void {
    const id = this.primary.lastId;
    if (this.serverId && id !== this.serverId) this.subscriber?.drop(new Error('Primary changed'));
    this.serverId = id;
  }
}
