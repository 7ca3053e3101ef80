export const ExitCode = {
  success: 0,
  /** The command ran, and its answer is no: not held, not released, not healthy. */
  negative: 1,
  usage: 2,
  store: 3,
} as const;

/** A command's result, for scripts and for people. */
export interface Outcome {
  readonly success: boolean;
  readonly json: unknown;
  readonly lines: string[];
}
