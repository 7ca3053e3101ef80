import type { Finding, StoreContext } from '../../contract/store.js';
import { LOCK_RECORDS } from '../kit/cas/backend.js';
import type { CasBackend, CasSnapshot, CasSubscriber, CasWrite } from '../kit/cas/backend.js';
import type { Driver } from './connections/driver.js';
import { Database } from './database.js';
import { diagnose } from './diagnose.js';
import type { Dialect } from './dialect.js';
import { HeartbeatTable } from './heartbeat-table.js';
import { OWN_ROWS, toHex } from './layout.js';
import { LockTable } from './lock-table.js';
import { PinTable } from './row-lock/pin-table.js';
import type { Settings } from './settings.js';
import { Sweeper } from './sweeper.js';

/** Keeps each record of the store kit in a row. No claim occupies a connection. */
export class SqlBackend implements CasBackend {
  readonly checksAssumptions = true;
  readonly heartbeats: HeartbeatTable;
  readonly pins: PinTable;
  private readonly database: Database;
  private readonly table: LockTable;
  private readonly sweeper: Sweeper;

  constructor(
    private readonly driver: Driver,
    private readonly dialect: Dialect,
    private readonly settings: Settings,
    private readonly context: StoreContext,
  ) {
    const { listener, session, timeout } = context;
    const { tables } = settings;
    const database = (this.database = new Database(driver, dialect, settings, timeout));
    this.table = new LockTable(database, dialect, settings);
    this.pins = new PinTable(database, dialect, tables, session);
    this.heartbeats = new HeartbeatTable(this.table, dialect, tables, session);
    this.sweeper = new Sweeper(database, dialect, settings, [this.pins, this.heartbeats], (text) =>
      listener.warn(text),
    );
  }

  read(keys: readonly string[]): Promise<CasSnapshot> {
    return this.table.read(keys.map((key) => this.rowKey(key)));
  }

  async compareAndSet(write: CasWrite): Promise<boolean | undefined> {
    const outcome = await this.table.write({ ...write, key: this.rowKey(write.key) });
    this.sweeper.noteWrite();
    return outcome;
  }

  async *scan(prefix: string): AsyncIterable<string[]> {
    const start = this.rowKey(prefix);
    for await (const page of this.table.scan(start)) {
      yield page.map((key) => prefix + Buffer.from(key.slice(start.length), 'hex').toString());
    }
  }

  reserve(key: string, version: string, duration: number): Promise<void> {
    return this.table.reserve(this.rowKey(key), version, duration);
  }

  subscribe(subscriber: CasSubscriber): void {
    this.driver.listen?.(this.context.session, subscriber);
  }

  isPinned(pin: string): Promise<boolean> {
    return this.pins.probe(pin);
  }

  async ping(): Promise<void> {
    await this.database.query('SELECT 1');
  }

  diagnose(): Promise<Finding[]> {
    return diagnose(this.database, this.dialect, this.settings, this.table);
  }

  close(): Promise<void> {
    this.sweeper.close();
    return this.database.close();
  }

  private rowKey(key: string): string {
    if (!key.startsWith(LOCK_RECORDS)) return OWN_ROWS + toHex(key);
    return toHex(this.settings.prefix + key.slice(LOCK_RECORDS.length));
  }
}
