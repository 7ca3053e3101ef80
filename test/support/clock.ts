/** Milliseconds on the machine's monotonic clock, which all of its processes share. */
export const now = (): number => Number(process.hrtime.bigint() / 1000n) / 1000;

/** Stalls the event loop, as long synchronous work would, but without using the CPU. */
export function blockEventLoop(ms: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}
