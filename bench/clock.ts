const origin = Number(process.hrtime.bigint()) / 1e6 - performance.now();

/** Milliseconds on the machine's monotonic clock: readings of different processes compare. */
export const now = (): number => origin + performance.now();
