import type { Redis } from 'ioredis';
import type { Info } from '../commands/server-info.js';
import type { Census } from './census.js';

/** What a primary says of itself. */
export interface PrimaryReport extends Census {
  /** The start of its run id. */
  readonly id: string;
  readonly info: Info;
}

/**
 * A primary whose replicas do not all acknowledge may be the isolated side of a failover.
 * A verifier decides whether it may go on without them.
 */
export interface PrimaryVerifier {
  verify(primary: Redis, report: PrimaryReport): Promise<boolean>;
  /** Closes the connections that it opened for asking. */
  disconnect(): void;
}

/** Remembers that every replica which could be promoted acknowledges, so nobody need be asked. */
export class FullCoverage {
  private report?: PrimaryReport;

  record(report: PrimaryReport): true {
    this.report = report;
    return true;
  }

  /** With no replica in sync, the primary cannot notice by itself that it was replaced. */
  holdsFor({ id, inSync, present }: PrimaryReport): boolean {
    const holds = id === this.report?.id && inSync >= Math.max(1, present, this.report.inSync);
    if (!holds) this.report = undefined;
    return holds;
  }
}
