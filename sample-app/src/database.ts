import { setTimeout as sleep } from 'node:timers/promises';

/** Stands in for your database: named counters. */
export abstract class Database {
  abstract read(row: string): Promise<number>;
  /** Rejects a token below the last one written, as `UPDATE ... WHERE token <= $1` would. */
  abstract write(row: string, value: number, token?: number): Promise<void>;
}

const LATENCY_MS = 5;

export class MemoryDatabase implements Database {
  private readonly values: Map<string, number>;
  private readonly tokens = new Map<string, number>();

  constructor(rows: Record<string, number>) {
    this.values = new Map(Object.entries(rows));
  }

  async read(row: string): Promise<number> {
    await sleep(LATENCY_MS);
    return this.values.get(row) ?? 0;
  }

  async write(row: string, value: number, token = 0): Promise<void> {
    await sleep(LATENCY_MS);
    if (token < (this.tokens.get(row) ?? 0)) throw new Error('A later holder has written this row');
    this.tokens.set(row, token);
    this.values.set(row, value);
  }
}
