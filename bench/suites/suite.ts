import type { ContenderName } from '../contenders.js';
import type { Figures, MetricName } from '../metrics.js';
import type { Load } from '../protocol.js';
import type { Table } from '../report/tables.js';
import type { Stage } from '../run/stage.js';
import type { StoreName } from '../run/stores.js';

/** The fastest of a group (`peer` is any library or Nest module), one contender, or us in another row. */
export type Rival = 'peer' | 'library' | 'nest' | ContenderName | { row: string };

/** A bound on our figure or, given `versus`, on our figure divided by the rival's. */
export interface Target {
  metric: MetricName;
  versus?: Rival;
  atLeast?: number;
  atMost?: number;
}

interface BaseRow {
  /** Rows with one id share one result. */
  id: string;
  title: string;
  store: StoreName;
  targets?: Target[];
}

/** Contenders take turns under one load. */
export interface Comparison extends BaseRow {
  load: Load;
  /** The decorator, unless given. */
  ours?: ContenderName[];
  peers?: ContenderName[];
  rounds?: number;
  duration?: number;
}

/** A measurement of us alone. */
export interface Experiment extends BaseRow {
  measure(stage: Stage): Promise<Figures>;
}

export type Row = Comparison | Experiment;

export interface Suite {
  rows: Row[];
  tables: Table[];
}

export const NO_SLOWER: Target = { metric: 'throughput', versus: 'peer', atLeast: 1 };

export const HOT_KEY: Load = { keys: 'one', processes: 4, callers: 16, hold: 1, pause: 5 };

export const HOT_KEY_TITLE = 'one key, 4 processes × 16 callers, hold 1 ms, pause 5 ms';

export const callersOf = (count: number): string =>
  count === 1 ? '1 caller' : `${count.toLocaleString('en-US')} callers`;
