/** Milliseconds on the machine's monotonic clock: readings of different processes compare. */
export function now(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1e3 + nanoseconds / 1e6;
}
