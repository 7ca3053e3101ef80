/** `rolled-back` is contention that the same statement may well get past. */
export type FaultKind = 'contention' | 'rolled-back' | 'no-table' | 'dropped' | 'timeout' | 'other';

/** Drivers' errors carry statements and their values, so only the message is kept. */
export class SqlFault extends Error {
  constructor(
    readonly kind: FaultKind,
    message: string,
  ) {
    super(message);
  }
}

export const isFault = (error: unknown, kind: FaultKind): error is SqlFault =>
  error instanceof SqlFault && error.kind === kind;

export const isContention = (error: unknown): boolean =>
  isFault(error, 'contention') || isFault(error, 'rolled-back');

export const closedFault = (): SqlFault => new SqlFault('other', 'The store is closed');
