/**
 * Bounds the ephemeral paths of a session. The server ends a session with one transaction that
 * lists them all, and one that is too large stops the ensemble and spoils its log.
 */
export class PathQuota {
  private used = 0;

  constructor(private readonly limit: number) {}

  /** The share of the limit that is in use. */
  get load(): number {
    return this.used / this.limit;
  }

  fits(bytes: number): boolean {
    return this.used + bytes <= this.limit;
  }

  reserve(bytes: number): void {
    this.used += bytes;
  }

  free(bytes: number): void {
    this.used -= bytes;
  }
}

/** What a path takes in that transaction: its length, and its bytes. */
export const pathBytes = (path: string): number => 4 + Buffer.byteLength(path);
