import type { Redis } from 'ioredis';
import { lua } from '../lua.generated.js';
import { readInfo } from '../commands/server-info.js';
import type { Info } from '../commands/server-info.js';
import type { ClientSetup } from '../config/setup.js';
import type { PrimaryReport, PrimaryVerifier } from './primary-verifier.js';

/** With neither Sentinel nor Cluster to ask, the loss of a replica is accepted after a delay. */
export class DelayVerifier implements PrimaryVerifier {
  private id?: string;
  /** The most replicas seen since the last loss was accepted. */
  private expected = 0;

  constructor(private readonly setup: ClientSetup) {}

  async verify(primary: Redis, report: PrimaryReport): Promise<boolean> {
    const { id, info, present, online, following, silentFor } = report;
    const isNew = id !== this.id;
    if (isNew) this.expected = present === 0 && (await hadReplica(primary, info)) ? 1 : 0;
    // A primary starts a backlog for its first replica, and may have a record only from then on.
    if (present > 0 || this.expected > 0 || (isNew && info.repl_backlog_active !== '0')) {
      const { prefix, replicaLossDelay } = this.setup;
      const args = [id, this.expected, present, online, silentFor, replicaLossDelay];
      this.expected = (await primary.eval(
        lua.replicas,
        1,
        `${prefix}~replicas`,
        ...args,
      )) as number;
    }
    this.id = id;
    return following >= this.expected;
  }

  disconnect(): void {
    // It asks nobody but the primary.
  }
}

/** Whether it lost a replica before any process saw that one. */
async function hadReplica(primary: Redis, info: Info): Promise<boolean> {
  const wasPromoted = Number(info.second_repl_offset) >= 0;
  if (info.repl_backlog_active !== '1' || wasPromoted) return false;
  // A backup starts a backlog too, but it asks with SYNC where a replica asks with PSYNC.
  const commands = await readInfo(primary, 'commandstats');
  return !commands?.cmdstat_sync || commands.cmdstat_psync !== undefined;
}
