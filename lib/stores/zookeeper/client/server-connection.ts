import zookeeper, { type ACL, type Client, type Stat } from 'node-zookeeper-client';
import { connectOnce, type Wire } from './internals.js';
import { tolerate, ZooKeeperError } from './errors.js';
import type { ClientSettings, Server } from './settings.js';

export type { Stat };

export type Operation =
  | { type: 'create'; path: string; data?: Buffer; mode: keyof typeof zookeeper.CreateMode }
  /** The client reads a version of 0 as "any". */
  | { type: 'set'; path: string; data: Buffer; version?: number }
  | { type: 'check' | 'remove'; path: string };

export interface Committed {
  /** The transaction's id, and so the czxid of every node that it made. */
  readonly zxid: number;
  readonly results: { readonly path?: string; readonly stat?: Stat }[];
}

export interface Znode {
  readonly data: Buffer | undefined;
  readonly stat: Stat;
}

/** What it takes to resume a session on another connection. */
export interface SessionKey {
  readonly sessionId: Buffer;
  readonly sessionPassword: Buffer;
}

export interface ConnectionEvents {
  connected(key: SessionKey, sessionTimeout: number): void;
  /** A watched node has new data, or is gone. */
  changed(path: string, deleted: boolean): void;
  ended(reason: string, sessionExpired: boolean): void;
}

type Callback<T> = (error: Error | zookeeper.Exception | null, value: T) => void;

export const toNumber = (long: Buffer): number => Number(long.readBigInt64BE());

/** One TCP connection to one server: the adapter around node-zookeeper-client. */
export class ServerConnection {
  private readonly client: Client;
  private readonly wire: Wire;
  private readonly acl: ACL[];
  private readonly unanswered = new Set<(error: Error) => void>();
  private ended = false;

  constructor(
    server: Server,
    { sessionTimeout, digest, acl }: ClientSettings,
    key: SessionKey | undefined,
    private readonly events: ConnectionEvents,
  ) {
    this.acl = acl.map(
      ({ bits, scheme, id }) => new zookeeper.ACL(bits, new zookeeper.Id(scheme, id)),
    );
    const client = (this.client = zookeeper.createClient(server.host, { sessionTimeout, ...key }));
    if (digest) client.addAuthInfo('digest', Buffer.from(digest));
    client.on('expired', () => this.end('the session expired', true));
    client.on('authenticationFailed', () => this.end('authentication failed'));
    client.on('connected', () =>
      events.connected(
        { sessionId: client.getSessionId(), sessionPassword: client.getSessionPassword() },
        client.getSessionTimeout(),
      ),
    );
    this.wire = connectOnce(client, server);
    this.wire.socket.on('error', (error: NodeJS.ErrnoException) =>
      this.end(error.message || String(error.code)),
    );
    this.wire.socket.prependListener('close', () => this.end('the server closed the connection'));
  }

  /** Runs the operations as one transaction. Like every write, it passes through a quorum. */
  commit(operations: readonly Operation[]): Promise<Committed> {
    const transaction = this.client.transaction();
    for (const operation of operations) {
      const { path } = operation;
      if (operation.type === 'create') {
        transaction.create(path, operation.data, this.acl, zookeeper.CreateMode[operation.mode]);
      } else if (operation.type === 'set')
        transaction.setData(path, operation.data, operation.version);
      else transaction[operation.type](path);
    }
    return this.request((done) =>
      transaction.commit((error, results?: (Committed['results'][0] & { err?: number })[]) => {
        const culprit = results?.findIndex(({ err }) => err);
        const committed = { zxid: toNumber(this.wire.lastZxid()), results: results ?? [] };
        done(error && new ZooKeeperError(error.name, culprit), committed);
      }),
    );
  }

  /** A missing node has no children. */
  async children(path: string): Promise<string[]> {
    const names = this.request<string[]>((done) => this.client.getChildren(path, done));
    return (await names.catch(tolerate('NO_NODE'))) ?? [];
  }

  async exists(path: string): Promise<boolean> {
    return !!(await this.request<Stat | null>((done) => this.client.exists(path, done)));
  }

  /** Watches are set here, since `exists` would leave one on a missing node for good. */
  read(path: string, watch = false): Promise<Znode | undefined> {
    return this.request<Znode>((done) => {
      const reply = (error: Parameters<typeof done>[0], data: Buffer, stat: Stat) =>
        done(error, { data, stat });
      if (watch) this.client.getData(path, this.watcher, reply);
      else this.client.getData(path, reply);
    }).catch(tolerate('NO_NODE'));
  }

  /** Asks the server to end the session, after which it closes the connection. */
  closeSession(): void {
    this.client.close();
  }

  end(reason: string, sessionExpired = false): void {
    if (this.ended) return;
    this.ended = true;
    this.wire.socket.destroy();
    this.events.ended(reason, sessionExpired);
    for (const reject of this.unanswered) reject(new ZooKeeperError('CONNECTION_LOSS'));
  }

  private readonly watcher = ({ path, type }: zookeeper.Event): void =>
    this.events.changed(path, type === zookeeper.Event.NODE_DELETED);

  private request<T>(send: (done: Callback<T>) => void): Promise<T> {
    if (this.ended) return Promise.reject(new ZooKeeperError('CONNECTION_LOSS'));
    this.corkUntilNextTick();
    return new Promise((resolve, reject) => {
      this.unanswered.add(reject);
      send((error, value) => {
        const failure =
          error && (error instanceof ZooKeeperError ? error : new ZooKeeperError(error.name));
        // Reconnecting finds out for certain what became of the session.
        if (failure?.code === 'SESSION_EXPIRED') this.end('the session expired');
        this.unanswered.delete(reject);
        if (failure) reject(failure);
        else resolve(value);
      });
    });
  }

  /** The requests of one tick leave in one packet. */
  private corkUntilNextTick(): void {
    const { socket } = this.wire;
    if (socket.writableCorked) return;
    socket.cork();
    process.nextTick(() => socket.uncork());
  }
}
