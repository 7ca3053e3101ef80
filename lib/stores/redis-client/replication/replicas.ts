import type { Connection } from '../connection.js';
import { countReplicas } from '../server-info.js';
import type { Info } from '../server-info.js';
import type { PrimaryVerifier } from './primary-verifiers.js';

/** WAIT blocks the connection, so it runs in slices that let releases and probes through. */
const WAIT_SLICE = 200;

/** Knows how many replicas must have a write before it counts, and waits for them. */
export class Replicas {
  required: number;
  /** The primary has too few replicas to be trusted, so there is no use in waiting. */
  lacking = false;
  private server?: string;
  /** The most replicas seen since the last confirmed loss. */
  private expected = 0;
  private nextWait?: Promise<number>;

  constructor(
    private readonly connection: Connection,
    private readonly pinned: number | undefined,
    private readonly verifier: PrimaryVerifier,
  ) {
    this.required = pinned ?? 0;
  }

  /**
   * A primary that lost a replica may be the isolated side of a failover, so the count goes down
   * only when the verifier confirms it.
   */
  async review(info: Info, server: string): Promise<void> {
    if (this.pinned !== undefined) return;
    const firstLook = server !== this.server;
    const present = countReplicas(info);
    const expected = Math.max(firstLook ? 0 : this.expected, present);
    const wasConfirmed = !firstLook && !this.lacking;
    const sighting = { present, expected, server, firstLook, wasConfirmed, info };
    const confirmed = await this.verifier(this.connection.client, sighting);
    this.server = server;
    this.lacking = !confirmed;
    this.expected = confirmed ? present : expected;
    this.required = confirmed ? present : Math.max(expected, 1);
  }

  /**
   * Resolves whether the replicas have what was written in this tick, at the latest a slice after
   * the deadline. A broken connection rejects the pending slice, so none is sent on another one.
   */
  async acknowledge(deadline: number): Promise<boolean> {
    while (!this.lacking) {
      if ((await this.wait()) >= this.required) return true;
      if (performance.now() + WAIT_SLICE > deadline) break;
    }
    return false;
  }

  /** The batches of one tick share a WAIT, which follows the last of them. */
  private wait(): Promise<number> {
    return (this.nextWait ??= new Promise((resolve) => {
      process.nextTick(() => {
        this.nextWait = undefined;
        resolve(this.connection.client.wait(this.required, WAIT_SLICE));
      });
    }));
  }
}
