/** So many losses with no grant in between mean that the server will not keep the hash. */
const MOST_LOSSES_IN_A_ROW = 5;

/**
 * What this connection knows of one hash's past. Each batch carries it, so that the script can tell
 * when writes were lost, and keep tokens growing. See generation.lua.
 */
export class Generation {
  /** Changes whenever the hash may have lost writes. */
  id = '-';
  /** The hash's state while it is open, which lets the script take its short path. */
  openState = '';
  /** The highest token that this connection was given. */
  token = 0;
  /** The last token of its spans while that may be ahead of the server's clock, and otherwise 0. */
  spanEnd = 0;
  private lossesInARow = 0;

  get keepsBeingLost(): boolean {
    return this.lossesInARow >= MOST_LOSSES_IN_A_ROW;
  }

  /** Returns whether the state is of a later generation than the one that was known. */
  update(state: string): boolean {
    const [id = '', , closedAt] = state.split(' ');
    const isNew = this.id !== '-' && id !== this.id;
    this.id = id;
    this.openState = closedAt === 'open' ? state : '';
    this.lossesInARow = this.openState ? 0 : this.lossesInARow + Number(isNew);
    return isNew;
  }

  /** Notes a grant of `count` tokens, starting at `token`. */
  granted(token: number, count: number): void {
    if (token > this.token) this.token = token;
    if (count > 1) this.spanEnd = Math.max(this.spanEnd, token + count - 1);
  }

  clockPassed(token: number): void {
    if (token >= this.spanEnd) this.spanEnd = 0;
  }
}
