import type { Answer, Claim, Finding, Grant, HeldLock, Later } from '../../contract/store.js';
import type { LockState, StoreConnection } from '../../contract/store.js';
import { RedisClient } from '../redis-client/client.js';
import type { Template } from '../redis-client/config/target.js';
import { diagnose } from './diagnose.js';
import { inspect, list, readClaims } from './inspector.js';
import { fieldOf } from './layout.js';
import { Migration } from './migration.js';
import type { Setup } from './options.js';
import { Request, parseNotification } from './shard/protocol.js';
import type { Operation } from './shard/protocol.js';
import { termsFor } from './records.js';
import { Shard } from './shard/shard.js';

export class RedisConnection implements StoreConnection {
  private readonly client: RedisClient;
  private readonly shards: Shard[];
  private readonly migrations: Migration[];
  private readonly termsOf: (claim: Claim) => string;
  private readonly adoptedIn = new Set<Shard>();
  /** Followed by a claim's id, its name in the store. */
  private readonly namePrefix: string;
  private announcing = false;

  constructor(
    private readonly template: Template,
    private readonly setup: Setup,
  ) {
    const message = (lines: string) => lines.split('\n').forEach((line) => this.notify(line));
    const reconnected = () => this.announceReconnection();
    this.namePrefix = `${setup.session}:`;
    this.termsOf = termsFor(setup.pid, setup.host);
    this.client = new RedisClient(template, setup, { message, subscribed: reconnected });
    this.shards = setup.layout.hashes.map((_, index) => {
      const inUse = () => this.migrations[index]!.watch();
      return new Shard(index, setup, this.client, { message, reconnected, inUse });
    });
    this.migrations = this.shards.map((shard) => new Migration(shard, this.shards, setup));
  }

  acquire(claim: Claim): Promise<Answer> {
    const operation = !claim.queue ? 'try' : claim.acceptsRun ? 'acquireRun' : 'acquire';
    return this.take(operation, claim, '');
  }

  renew(claim: Claim, ttl: number, token: number | undefined): Promise<number> {
    return this.send('renew', claim, Math.ceil(ttl), `${token ?? '-'} `);
  }

  release(claim: Claim, linger: number): Promise<boolean> {
    const lingers = linger > 0;
    const token = this.shardOf(claim.key).claims.end(claim, lingers);
    const operation = token ? 'release' : 'withdraw';
    // Only a lock that lingers has to be put back, if the hash has lost it.
    if (lingers) return this.send(operation, claim, Math.ceil(linger), `${token ?? '-'}`);
    return this.send(operation, claim, 0, '');
  }

  transfer(claim: Claim, ticket: string, ttl: number): Promise<boolean> {
    const token = this.shardOf(claim.key).claims.tokenOf(claim) ?? '-';
    return this.send('transfer', claim, Math.ceil(ttl), `${token} ${ticket}`);
  }

  adopt(claim: Claim, ticket: string): Promise<Grant | Later | undefined> {
    this.adoptedIn.add(this.shardOf(claim.key));
    return this.take('adopt', claim, `- ${ticket}`) as Promise<Grant | Later | undefined>;
  }

  annotate(claim: Claim, text: string): Promise<void> {
    return this.send('annotate', claim, 0, `- ${text}`);
  }

  async inspect(key: string): Promise<LockState> {
    await this.migrationOf(key).settle();
    return inspect(this.shardOf(key), key);
  }

  async *list(prefix: string): AsyncIterable<HeldLock> {
    await Promise.all(this.migrations.map((migration) => migration.settle()));
    for (const shard of this.shards) yield* list(shard, prefix);
  }

  /** Holders are evicted by name, so a request that is sent twice spares those who came next. */
  async forceRelease(key: string): Promise<boolean> {
    await this.migrationOf(key).settle();
    const shard = this.shardOf(key);
    const holders = (await readClaims(shard, key)).filter(({ holder }) => holder);
    await Promise.all(holders.map(({ name }) => shard.ask('evict', fieldOf(key), name)));
    return holders.length > 0;
  }

  async ping(): Promise<void> {
    const read = (shard: Shard) => shard.command(({ client }) => client.hget(shard.hash, '~state'));
    await Promise.all(this.shards.map(read));
  }

  diagnose(): Promise<Finding[]> {
    const connect = (setup: Setup) => new RedisConnection(this.template, setup);
    return diagnose(this.template, this.setup, connect);
  }

  close(): Promise<void> {
    for (const shard of this.shards) shard.close();
    return this.client.close();
  }

  private take(operation: Operation, claim: Claim, details: string): Promise<Answer> {
    const migration = this.migrationOf(claim.key);
    if (migration.isClear()) return this.send(operation, claim, claim.ttl, details);
    const deadline = this.client.deadline();
    return migration.guard(
      () => this.send(operation, claim, claim.ttl, details, deadline),
      () => this.release(claim, 0),
    );
  }

  /** @param details What follows the claim's name in the request's subject. */
  private send<Outcome>(
    operation: Operation,
    claim: Claim,
    millis: number,
    details: string,
    deadline?: number,
  ) {
    const { key, id } = claim;
    const subject = `${this.namePrefix}${id} ${details}`;
    const request = new Request(
      operation,
      fieldOf(key),
      subject,
      millis,
      this.termsOf(claim),
      claim,
    );
    return this.shardOf(key).send<Outcome>(request, deadline);
  }

  private shardOf(key: string): Shard {
    return this.shards[this.setup.layout.shardOf(key)]!;
  }

  private migrationOf(key: string): Migration {
    return this.migrations[this.setup.layout.shardOf(key)]!;
  }

  private notify(line: string): void {
    const { listener } = this.setup;
    const notification = parseNotification(line);
    if (notification.event !== 'granted') return listener[notification.event](notification.id);
    const { id, grant, span, since, generation } = notification;
    // A grant from another generation may have been lost since.
    const shard = this.shards.find((candidate) => candidate.generation.id === generation);
    const isValid = shard?.trustsNotifications && shard.claims.accept(id, grant, span);
    if (isValid) listener.granted(id, grant, since);
    else listener.wake(id);
  }

  /** Once for all shards, and after the grants that came before have reached the engine. */
  private announceReconnection(): void {
    if (this.announcing) return;
    this.announcing = true;
    this.setup.clock.defer(() => {
      this.announcing = false;
      this.setup.listener.reconnected();
      // Even with no lock left, an adopter's last token shows whether its ticket has come back.
      for (const shard of this.adoptedIn) shard.ask('check', '', '- 0').catch(() => undefined);
    });
  }
}
