import type {
  Answer,
  Claim,
  Finding,
  HeldLock,
  LockState,
  StoreConnection,
} from '../../contract/store.js';
import { RedisClient } from '../redis-client/client.js';
import { diagnose } from './diagnose.js';
import { Inspector } from './inspector.js';
import { passOn } from './news.js';
import type { Setup } from './options.js';
import type { ClaimRequest } from './protocol.js';
import { Shard } from './shard.js';
import type { Template } from '../redis-client/target.js';

export class RedisConnection implements StoreConnection {
  private readonly client: RedisClient;
  private readonly shards: Shard[];
  private readonly inspector: Inspector;
  private announcing = false;

  constructor(
    private readonly template: Template,
    private readonly setup: Setup,
  ) {
    const isUnreplicated = () =>
      setup.layout.bases.every(
        (base) => this.client.primaryFor(base)?.replicas.mustAcknowledge === false,
      );
    const events = {
      subscribed: () => this.announceReconnection(),
      message: (message: string) => passOn(message, setup.listener, isUnreplicated()),
    };
    this.client = new RedisClient(template, setup, events);
    this.shards = setup.layout.bases.map((base) => new Shard(base, setup, this.client, events));
    this.inspector = new Inspector(
      this.shards.map(({ queue }) => queue),
      this.client,
      setup,
    );
  }

  acquire(claim: Claim): Promise<Answer> {
    return this.send('acquire', claim, claim.ttl) as Promise<Answer>;
  }

  renew(claim: Claim, ttl: number, token: number | undefined): Promise<number> {
    return this.send('renew', claim, Math.ceil(ttl), token) as Promise<number>;
  }

  release(claim: Claim, linger: number): Promise<boolean> {
    return this.send('release', claim, linger > 0 ? Math.ceil(linger) : 0) as Promise<boolean>;
  }

  inspect(key: string): Promise<LockState> {
    return this.inspector.inspect(key);
  }

  list(prefix: string): AsyncIterable<HeldLock> {
    return this.inspector.list(prefix);
  }

  /** Holders are evicted by name, so a request that is sent twice spares those who came next. */
  async forceRelease(key: string): Promise<boolean> {
    const holders = (await this.inspector.claims(key)).filter(({ place }) => place === 0);
    const deadline = this.client.deadline();
    const name = this.setup.layout.nameOf(key);
    const evict = (holder: string) =>
      this.shardOf(key).add({ operation: 'evict', name, holder, deadline });
    await Promise.all(holders.map((holder) => evict(holder.name)));
    return holders.length > 0;
  }

  async ping(): Promise<void> {
    await this.inspector.queueToEachPrimary();
  }

  diagnose(): Promise<Finding[]> {
    return diagnose(this.template, this.setup);
  }

  close(): Promise<void> {
    this.client.close();
    return Promise.resolve();
  }

  private send(operation: ClaimRequest['operation'], claim: Claim, millis: number, token?: number) {
    const deadline = this.client.deadline();
    return this.shardOf(claim.key).add({ operation, deadline, claim, millis, token });
  }

  private shardOf(key: string): Shard {
    return this.shards[this.setup.layout.indexOf(key)]!;
  }

  /** Once for all the shards that a new connection serves. */
  private announceReconnection(): void {
    if (this.announcing) return;
    this.announcing = true;
    process.nextTick(() => {
      this.announcing = false;
      this.setup.listener.reconnected();
    });
  }
}
