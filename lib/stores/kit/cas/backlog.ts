import type { StoreContext } from '../../../contract/store.js';
import { byArrival, MICROS, nameOf } from './entries.js';
import type { Waiter } from './entries.js';
import type { Moment } from './key-state.js';
import type { Records } from './records.js';
import { StoredState } from './stored-state.js';

const PAGE_SIZE = 32;
/** In ms. A page is written again after half of this. */
const PAGE_TTL = 60_000;
/** Between two rounds of writes, in ms, so that a fast queue costs few. */
const PAUSE = 100;

/** Pages hold only waiters, which no rule is applied to. */
const TIMELESS: Moment = {
  now: 0,
  floor: 0,
  graceUntil: 0,
  mostHolders: 0,
  isPresent: () => false,
};

interface Page {
  readonly key: string;
  readonly waiters: Map<number, Waiter>;
  isPublished: boolean;
}

const pagesOf = (session: string, backlog: number) => `backlog:${session}:${backlog}:`;

/**
 * Publishes a long local queue in small records, so that a change costs one page. They are only
 * for `inspect`: no grant depends on them, so they are written in the background.
 */
export class Backlog {
  private readonly pageOf = new Map<number, Page>();
  private readonly outdated = new Set<Page>();
  private lastPage?: Page;
  private arrivals = 0;
  private refreshAt = 0;
  private isNeeded = false;
  private isWriting = false;

  /** @param id Unique within the connection. */
  constructor(
    readonly id: number,
    private readonly records: Records,
    private readonly context: StoreContext,
  ) {}

  add(waiter: Waiter): void {
    const index = this.arrivals++;
    if (!this.lastPage || index % PAGE_SIZE === 0) {
      const key = pagesOf(this.context.session, this.id) + index / PAGE_SIZE;
      this.lastPage = { key, waiters: new Map(), isPublished: false };
    }
    this.lastPage.waiters.set(waiter.id, waiter);
    this.pageOf.set(waiter.id, this.lastPage);
    this.outdated.add(this.lastPage);
  }

  remove(id: number, wasServed: boolean): void {
    const page = this.pageOf.get(id) as Page;
    this.pageOf.delete(id);
    page.waiters.delete(id);
    const isEmpty = page.waiters.size === 0;
    if (isEmpty && !page.isPublished) this.outdated.delete(page);
    else if (isEmpty || !wasServed) this.outdated.add(page);
  }

  /** @param isNeeded Otherwise it only clears the pages that have become empty. */
  publish(isNeeded: boolean): void {
    this.isNeeded = isNeeded;
    if (this.isWriting) return;
    const { clock } = this.context;
    if (isNeeded && clock.now() >= this.refreshAt) {
      this.refreshAt = clock.now() + PAGE_TTL / 2;
      for (const page of this.pageOf.values()) this.outdated.add(page);
    }
    const due = [...this.outdated].filter(({ waiters }) => isNeeded || waiters.size === 0);
    if (due.length === 0) return;
    this.isWriting = true;
    void Promise.all(due.map((page) => this.write(page))).then((written) => {
      // After a failure, the engine's next poll leads here again.
      if (!written.every(Boolean)) return void (this.isWriting = false);
      this.records.pause(PAUSE, () => {
        this.isWriting = false;
        this.publish(this.isNeeded);
      });
    });
  }

  private async write(page: Page): Promise<boolean> {
    page.isPublished = true;
    const isWritten = await this.records
      .read([page.key])
      .then((snapshot) => {
        this.outdated.delete(page);
        const state = new StoredState(undefined, TIMELESS);
        for (const waiter of page.waiters.values()) state.addWaiter(waiter);
        const expiresAt = snapshot.now + (state.isIdle ? 0 : PAGE_TTL * MICROS);
        return this.records.replace(page.key, snapshot, state.encode(), expiresAt);
      })
      .catch(() => false);
    if (!isWritten) this.outdated.add(page);
    return isWritten === true;
  }
}

/** Adds the waiters that the state's record does not list. */
export async function readBacklogs(state: StoredState, records: Records): Promise<void> {
  const waiters = new Map(state.waiters);
  for (const first of state.waiters.values()) {
    const { owner, backlog } = first;
    if (backlog === undefined) continue;
    for await (const keys of records.backend.scan(pagesOf(owner.session, backlog))) {
      for (const record of keys.length > 0 ? (await records.read(keys)).records : []) {
        for (const waiter of new StoredState(record?.value, TIMELESS).waiters.values()) {
          if (byArrival(waiter, first) > 0) waiters.set(nameOf(waiter), waiter);
        }
      }
    }
  }
  if (waiters.size === state.waiters.size) return;
  state.waiters.clear();
  for (const waiter of [...waiters.values()].sort(byArrival)) state.addWaiter(waiter);
}
