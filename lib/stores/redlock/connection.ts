import { setTimeout as sleep } from 'node:timers/promises';
import type {
  Answer,
  Claim,
  Finding,
  HeldLock,
  LockState,
  StoreConnection,
} from '../../contract/store.js';
import { Ballot } from './ballot.js';
import type { Manner } from './ballot.js';
import { Channel } from './channel.js';
import type { Peers } from './channel.js';
import { Inspector } from './inspector.js';
import type { Server, Setup } from './options.js';
import { Quorum } from './quorum.js';
import { answerTo, isSplit } from './refusals.js';
import { Stake } from './stake.js';
import { Voter } from './voter.js';

const SPLIT_RETRIES = 5;

export class RedlockConnection implements StoreConnection {
  private readonly voters: Voter[];
  private readonly quorum: Quorum;
  private readonly inspector: Inspector;
  private readonly stakes = new Map<number, Stake>();
  /** Since when this process has waited for each key with no grant. */
  private readonly waitingSince = new Map<string, number>();

  constructor(
    servers: readonly Server[],
    private readonly setup: Setup,
  ) {
    const voterOn = ({ server }: Channel) => this.voters[servers.indexOf(server)]!;
    const readyAmong = (count: number) =>
      this.voters.reduce((sum, voter, index) => sum + +(index < count && voter.channel.isReady), 0);
    const peers: Peers = {
      haveMajority: () => readyAmong(servers.length) >= this.quorum.majority,
      precede: ({ server }) => readyAmong(servers.indexOf(server)) >= this.quorum.majority,
      reach: (run, asker) =>
        this.voters.some(({ channel }) => channel !== asker && channel.run === run),
      connected: (channel) => {
        voterOn(channel).payDebts();
        setup.listener.reconnected();
      },
      tick: (channel) => {
        voterOn(channel).payDebts();
        this.spreadTo(voterOn(channel));
      },
    };
    this.voters = servers.map(
      (server, place) => new Voter(place, new Channel(server, setup, peers), setup),
    );
    this.quorum = new Quorum(this.voters);
    this.inspector = new Inspector(this.quorum, setup);
  }

  async acquire(claim: Claim): Promise<Answer> {
    const { key, ttl } = claim;
    if (this.stakes.has(claim.id)) {
      if (await this.renew(claim, ttl)) return { status: 'granted', ttl };
      await this.release(claim, 0);
    }
    const since = performance.now();
    for (let retries = 0; ; retries++) {
      const stake = new Stake(key);
      const ballot = new Ballot(stake, ttl, this.mannerOf(claim, since));
      if (await this.quorum.put('acquire', ballot)) {
        stake.sureUntil = since + ttl;
        this.stakes.set(claim.id, stake);
        this.waitingSince.delete(key);
        return { status: 'granted', ttl };
      }
      const answer = answerTo(ballot.refusals);
      if (claim.queue && answer.status === 'taken') {
        if (!this.waitingSince.has(key)) this.waitingSince.set(key, since);
        return answer;
      }
      // Those who try once, such as the replicas of a cron job, must not all lose.
      const elapsed = performance.now() - since;
      const mayRetry = retries < SPLIT_RETRIES && elapsed < Math.min(ttl, this.setup.timeout) / 4;
      if (!mayRetry || !isSplit(ballot.refusals, this.quorum.majority)) return answer;
      await sleep(Math.random() * (5 + elapsed));
    }
  }

  async renew(claim: Claim, ttl: number): Promise<number> {
    const stake = this.stakes.get(claim.id);
    if (!stake) return 0;
    const since = performance.now();
    stake.sureUntil = 0;
    if (!(await this.quorum.put('extend', new Ballot(stake, ttl)))) return 0;
    stake.sureUntil = since + ttl;
    return ttl;
  }

  release(claim: Claim, linger: number): Promise<boolean> {
    const stake = this.stakes.get(claim.id);
    if (!stake) {
      this.waitingSince.delete(claim.key);
      return Promise.resolve(false);
    }
    this.stakes.delete(claim.id);
    return this.quorum.put('release', new Ballot(stake, linger));
  }

  inspect(key: string): Promise<LockState> {
    return this.inspector.inspect(key);
  }

  list(prefix: string): AsyncIterable<HeldLock> {
    return this.inspector.list(prefix);
  }

  forceRelease(key: string): Promise<boolean> {
    return this.inspector.forceRelease(key);
  }

  diagnose(): Promise<Finding[]> {
    return this.inspector.diagnose();
  }

  async ping(): Promise<void> {
    await this.quorum.survey(({ channel }) => channel.send(({ client }) => client.time()));
  }

  close(): Promise<void> {
    for (const voter of this.voters) voter.close();
    return Promise.resolve();
  }

  private mannerOf({ key, queue }: Claim, now: number): Manner {
    return queue ? Math.round(now - (this.waitingSince.get(key) ?? now)) : 'try';
  }

  /** Copies held locks to a server that lacks them, so that they can outlast the loss of another. */
  private spreadTo(voter: Voter): void {
    const now = performance.now();
    for (const stake of this.stakes.values()) {
      if (stake.sureUntil <= now || stake.copies[voter.place]) continue;
      // A failure costs nothing, and the next tick tries again.
      voter.acquire(new Ballot(stake, Math.ceil(stake.sureUntil - now), 'copy'));
    }
  }
}
