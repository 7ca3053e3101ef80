import { randomBytes } from 'node:crypto';
import { PendingReply } from '../../../contract/pending-reply.js';
import { Batcher } from '../../kit/batcher.js';
import type { RedisClient } from '../../redis-client/client.js';
import type { Connection } from '../../redis-client/connection/connection.js';
import type { ServerIncarnation } from '../../redis-client/primary.js';
import type { ReplayQueue, Route } from '../../redis-client/replay-queue.js';
import type { Script } from '../../redis-client/commands/script.js';
import { Batch } from './batch.js';
import type { BatchSource } from './batch.js';
import { Claims } from './claims.js';
import { Generation } from './generation.js';
import { LossWatch } from './loss-watch.js';
import type { Setup } from '../options.js';
import { Request } from './protocol.js';
import type { Operation, Replies, Reply, Trailer } from './protocol.js';
import { Sweeper } from './sweeper.js';
import type { SweptPage } from './sweeper.js';

export interface ShardEvents {
  /** The lines that a script has for this session. */
  message(lines: string): void;
  /** Data or replies may have been lost. */
  reconnected(): void;
  /** Runs regularly while the connection has claims in the shard. */
  inUse(): void;
}

/** Keeps a script to a few ms even when every request in it hands a lock over. */
const SCRIPT_SIZE = 64;

/** A backlog goes as a pipeline of scripts, or a slow network would limit the throughput. */
const PIPELINE_SIZE = 8 * SCRIPT_SIZE;

/** More may fly than overlap, or the tail of a burst would wait a round trip before it left. */
const LIMITS = { inFlight: 16, overlap: 2, size: PIPELINE_SIZE };

/** A cluster's shards already overlap with each other, and splitting makes their batches small. */
const CLUSTER_LIMITS = { inFlight: 2, overlap: 1, size: PIPELINE_SIZE };

const ignore = () => undefined;

/** The locks that share a hash, and so a script call: all of them, or one hash tag's on Cluster. */
export class Shard implements BatchSource {
  readonly base: string;
  readonly hash: string;
  readonly generation = new Generation();
  readonly claims: Claims;
  /** While above 0, this connection's scripts hand no lock over, and ask for this many ms' delay. */
  pause = 0;

  private readonly queue: ReplayQueue;
  private readonly batcher: Batcher<Request, unknown>;
  private readonly lossWatch: LossWatch;
  private readonly sweeper: Sweeper;
  /** Not named after the session, which a connection in a worker thread shares. */
  private readonly epochField = `~epoch:${randomBytes(6).toString('hex')}`;
  /** The connection in use, and the last one whose server the hash has been told of. */
  private current?: ServerIncarnation;
  private introduced?: ServerIncarnation;

  constructor(
    index: number,
    private readonly setup: Setup,
    private readonly client: RedisClient,
    private readonly events: ShardEvents,
  ) {
    const { layout, clock, restartGrace } = setup;
    this.base = layout.bases[index]!;
    this.hash = layout.hashes[index]!;
    this.queue = client.openQueue(this.hash, (incarnation) => this.arrive(incarnation));
    const limits = layout.clustered ? CLUSTER_LIMITS : LIMITS;
    this.batcher = new Batcher((requests) => this.dispatch(requests), limits);
    this.sweeper = new Sweeper(clock, (cursor) =>
      this.ask<SweptPage>('sweep', '', `- - ${cursor}`),
    );
    this.claims = new Claims(setup, this.generation, (ttl) => this.sweeper.leftBehind(ttl));
    this.lossWatch = new LossWatch(restartGrace, clock, {
      isNeeded: () => this.claims.exist || this.generation.spanEnd > 0,
      check: () => this.check().catch(ignore),
      tick: () => events.inUse(),
    });
  }

  /** With replicas, only a waiter's own write shows that they have its grant. */
  get trustsNotifications(): boolean {
    return this.client.primaryFor(this.hash)?.replicas.mustAcknowledge === false;
  }

  send<Outcome>(request: Request, deadline?: number): Promise<Outcome> {
    // Reading the clock is a noticeable part of a request's cost, and most leave in this tick.
    request.deadline = deadline ?? (this.batcher.isSaturated ? this.client.deadline() : undefined);
    const reply = new PendingReply<Outcome>();
    this.batcher.submit(request, reply);
    return reply;
  }

  /** Sends a request that is about no claim of this connection. */
  ask<Outcome>(operation: Operation, field: string, subject: string, millis = 0, terms = '') {
    return this.send<Outcome>(new Request(operation, field, subject, millis, terms));
  }

  /** Sends a command outside the batches, to the server that has the hash. */
  command<Result>(send: (connection: Connection) => Promise<Result>): Promise<Result> {
    const deadline = this.client.deadline();
    return this.queue.send({ deadline, run: ({ primary }) => send(primary.connection) });
  }

  run<Result>(script: Script, args: string[], keys = [this.hash]): Promise<Result> {
    return this.command((connection) => connection.run(script, keys, args) as Promise<Result>);
  }

  close(): void {
    this.lossWatch.stop();
    this.sweeper.stop();
  }

  header({ incarnation, primary, epoch }: Route): string[] {
    const { session, renewsOnly, restartGrace, layout, clock } = this.setup;
    const { id, openState, token, spanEnd } = this.generation;
    const now = clock.now();
    this.lossWatch.batchSent(now);
    const isNew = incarnation !== this.introduced;
    // Notifications are for the session's first connection, so a second one must publish them.
    const sender = renewsOnly ? '-' : session;
    const sentAt = primary.replicas.mustAcknowledge ? '-' : Math.floor(now);
    const past = `${id} ${isNew ? incarnation.id : '-'} ${spanEnd} ${Math.ceil(restartGrace)}`;
    const context = `${sender} ${sentAt} ${past} ${this.pause} ${layout.channels}`;
    return [isNew ? '' : openState, `${token}`, this.epochField, `${epoch}`, context];
  }

  resend({ field, subject, millis, terms }: Request): void {
    // Without its token, a claim cannot be put back in order to linger.
    this.ask('withdraw', field, subject.split(' ')[0]!, millis, terms).catch(ignore);
  }

  private dispatch(requests: Request[]): Promise<unknown[]> {
    if (requests.length > SCRIPT_SIZE) return this.dispatchPipeline(requests);
    const batch = this.batchOf(requests);
    return this.queue.send(batch).then((replies) => this.conclude(batch, replies));
  }

  private async dispatchPipeline(requests: Request[]): Promise<unknown[]> {
    const batches: Batch[] = [];
    for (let start = 0; start < requests.length; start += SCRIPT_SIZE) {
      batches.push(this.batchOf(requests.slice(start, start + SCRIPT_SIZE)));
    }
    const replies = await Promise.all(batches.map((batch) => this.queue.send(batch)));
    return ([] as unknown[]).concat(
      ...batches.map((batch, i) => this.conclude(batch, replies[i]!)),
    );
  }

  private batchOf(requests: Request[]): Batch {
    return new Batch(requests, requests.at(-1)!.deadline ?? this.client.deadline(), this);
  }

  private conclude(batch: Batch, returned: Replies): unknown[] {
    const { requests } = batch;
    const replies = typeof returned === 'number' ? [returned] : returned;
    this.introduced = batch.incarnation;
    const outcomes = requests.map((request, i) =>
      this.claims.outcome(request, replies[i] as Reply, batch),
    );
    for (let i = requests.length; i < replies.length; i++) this.follow(replies[i] as Trailer);
    this.lossWatch.start();
    if (requests[0]!.operation !== 'sweep')
      this.sweeper.count(requests.length, this.setup.clock.now());
    return outcomes;
  }

  private follow([kind, text]: Trailer): void {
    if (kind === 'notifications') this.events.message(text);
    // Should this fail, the waiters' own polls carry on.
    else if (kind === 'unfinished') this.ask('resume', text, '').catch(ignore);
    else if (this.generation.update(text)) this.reportLoss();
  }

  private reportLoss(): void {
    this.setup.listener.warn(
      'Redis has restarted, failed over or lost data; holders reclaim their locks',
    );
    this.events.reconnected();
  }

  private async check(): Promise<void> {
    const { spanEnd } = this.generation;
    const lead = await this.ask<number>('check', '', `- ${spanEnd}`);
    if (lead === 0) this.generation.clockPassed(spanEnd);
  }

  private arrive(incarnation: ServerIncarnation): void {
    if (this.current && this.current !== incarnation) this.events.reconnected();
    this.current = incarnation;
  }
}
