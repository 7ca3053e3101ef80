import { openSync, readFileSync, writeSync } from 'node:fs';
import type { LockMode } from 'nestjs-distributed-lock';

export interface CallEvent {
  type: 'call';
  id: string;
  pid: number;
  kind: string;
  keys: string[];
  mode: LockMode;
  permits: number;
}

/** Times are ms on the machine's monotonic clock. */
export type HistoryEvent =
  | CallEvent
  | { type: 'enter'; id: string; at: number }
  /** A write to the shared resource. Writes take effect in the order of the history. */
  | { type: 'write'; id: string; key: string; token: number }
  /** `outcome` is `ok`, `cancelled`, an error's code or its text. `left` is when the work ended. */
  | { type: 'settle'; id: string; outcome: string; left?: number; detail?: string }
  | { type: 'fault'; fault: string; at: number; ms: number; pid?: number }
  /** The key was still held or awaited after all callers had ended. */
  | { type: 'leftover'; key: string; state: unknown }
  /** A worker died unasked, or did not exit when it should have. */
  | { type: 'crash'; pid: number; reason: string };

export type Recorder = (event: HistoryEvent) => void;

/** All processes append to one file, which orders their events and keeps them past a SIGKILL. */
export function recorder(file: string): Recorder & { descriptor: number } {
  const descriptor = openSync(file, 'a');
  const record: Recorder = (event) => void writeSync(descriptor, `${JSON.stringify(event)}\n`);
  return Object.assign(record, { descriptor });
}

export function readHistory(file: string): HistoryEvent[] {
  // A SIGKILL can cut a write short, and the next event then follows on the same line.
  const events = readFileSync(file, 'utf8').match(/\{"type":(?:(?!\{"type":).)*\}$/gm) ?? [];
  return events.map((line) => JSON.parse(line) as HistoryEvent);
}
