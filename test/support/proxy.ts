import { once } from 'node:events';
import { type AddressInfo, createServer, Socket } from 'node:net';
import { HOST } from './ports.js';
import { deferred } from './until.js';

export interface Address {
  host: string;
  port: number;
}

/** A loopback port, or a function that picks the server by the client's own port. */
export type ProxyTarget = number | ((clientPort: number) => Promise<Address>);

/** Tested against each chunk of bytes, read as Latin-1. */
export type Matcher = string | RegExp | ((chunk: Buffer) => boolean);

export interface ReplyFilter {
  /** Only a reply on a connection that has since sent such a request. */
  request?: Matcher;
  reply?: Matcher;
  /** How many matching replies to let through first. */
  skip?: number;
}

export interface HeldMessage {
  /** Resolves once a message is being held. */
  readonly caught: Promise<void>;
  release(): void;
}

/** One direction of a connection. `null` in the backlog is the end of the stream. */
interface Flow {
  readonly to: Socket;
  readonly backlog: { chunk: Buffer | null; due: number }[];
  heldBy?: object;
  timer?: NodeJS.Timeout;
}

interface Link {
  readonly requests: Flow;
  readonly replies: Flow;
  readonly sent: Buffer[];
}

function matches(matcher: Matcher | undefined, chunk: Buffer): boolean {
  if (matcher === undefined) return true;
  if (typeof matcher === 'function') return matcher(chunk);
  const text = chunk.toString('latin1');
  return typeof matcher === 'string' ? text.includes(matcher) : text.search(matcher) >= 0;
}

/** A TCP proxy that misbehaves on demand. It never reorders or corrupts a stream. */
export class FaultProxy {
  readonly #server = createServer({ noDelay: true, allowHalfOpen: true });
  readonly #links = new Set<Link>();
  readonly #drops = new Set<ReplyFilter & { armed: Set<Link>; skip: number; done(): void }>();
  readonly #holds = new Set<{ matcher?: Matcher; side: 'requests' | 'replies'; done(): void }>();
  #delay = 0;
  #frozen = false;
  #refusing = false;
  port = 0;

  async listen(target: ProxyTarget): Promise<this> {
    this.#server.on('connection', (client) => void this.#accept(client, target));
    await once(this.#server.listen(0, HOST), 'listening');
    this.port = (this.#server.address() as AddressInfo).port;
    return this;
  }

  get connections(): number {
    return this.#links.size;
  }

  /** Adds this many ms in each direction. */
  delay(ms: number): void {
    this.#delay = ms;
  }

  /** A partition: connections stay open and new ones are accepted, but nothing gets through. */
  freeze(): void {
    this.#frozen = true;
  }

  /** As when a firewall forgets them: the open connections carry nothing more, but new ones work. */
  silenceOpenConnections(): void {
    const hold = { matcher: () => false, side: 'requests' as const, done: () => {} };
    this.#holds.add(hold);
    for (const { requests, replies } of this.#links) requests.heldBy = replies.heldBy = hold;
  }

  /** Delivers what the partition held up. */
  thaw(): void {
    this.#frozen = false;
    this.#flushAll();
  }

  /** Drops every connection or, given a matcher, those that began with such a request. */
  cut(request?: Matcher): void {
    for (const link of this.#links) {
      if (!request || link.sent.some((chunk) => matches(request, chunk))) this.#drop(link);
    }
  }

  /** Drops every connection, and each new one until `heal`. */
  refuse(): void {
    this.#refusing = true;
    this.cut();
  }

  /** Swallows the next matching reply and cuts its connection. Resolves when that has happened. */
  dropNextReply(filter: ReplyFilter = {}): Promise<void> {
    return new Promise((done) => this.#drops.add({ skip: 0, ...filter, armed: new Set(), done }));
  }

  /** Holds back matching messages, and all that follows on their connections, until released. */
  holdBack(matcher?: Matcher, side: 'requests' | 'replies' = 'replies'): HeldMessage {
    const { promise: caught, resolve: done } = deferred();
    const hold = { matcher, side, done };
    this.#holds.add(hold);
    const release = () => {
      this.#holds.delete(hold);
      this.#flushAll();
    };
    return { caught, release };
  }

  /** Ends every fault. */
  heal(): void {
    this.#delay = 0;
    this.#refusing = false;
    this.#drops.clear();
    this.#holds.clear();
    this.thaw();
  }

  async stop(): Promise<void> {
    this.refuse();
    await new Promise((resolve) => this.#server.close(resolve));
  }

  async #accept(client: Socket, target: ProxyTarget): Promise<void> {
    // Asked even for a refusal, or its answer would be left for the next client with this port.
    const address =
      typeof target === 'number' ? { host: HOST, port: target } : target(client.remotePort!);
    if (this.#refusing) return void client.destroy();
    const server = new Socket({ allowHalfOpen: true }).setNoDelay();
    const requests: Flow = { to: server, backlog: [] };
    const link: Link = { requests, replies: { to: client, backlog: [] }, sent: [] };
    this.#links.add(link);
    const relay = (from: Socket, flow: Flow, onData: (chunk: Buffer) => void) =>
      from
        .on('data', onData)
        .on('end', () => this.#send(flow, null))
        .on('close', () => this.#send(flow, null));
    for (const socket of [client, server]) {
      socket.on('error', () => {});
      socket.on('close', () => client.destroyed && server.destroyed && this.#drop(link));
    }

    const destination = await address;
    if (client.destroyed) return this.#drop(link);
    server.connect(destination);
    relay(client, requests, (chunk) => this.#onRequest(link, chunk));
    relay(server, link.replies, (chunk) => this.#onReply(link, chunk));
  }

  #onRequest(link: Link, chunk: Buffer): void {
    if (link.sent.length < 32) link.sent.push(chunk);
    for (const drop of this.#drops) if (matches(drop.request, chunk)) drop.armed.add(link);
    this.#forward(link, 'requests', chunk);
  }

  #onReply(link: Link, chunk: Buffer): void {
    for (const drop of this.#drops) {
      const isArmed = drop.request === undefined || drop.armed.has(link);
      if (!isArmed || !matches(drop.reply, chunk) || drop.skip-- > 0) continue;
      this.#drops.delete(drop);
      this.#drop(link);
      return drop.done();
    }
    this.#forward(link, 'replies', chunk);
  }

  #forward(link: Link, side: 'requests' | 'replies', chunk: Buffer): void {
    for (const hold of this.#holds) {
      if (hold.side !== side || !matches(hold.matcher, chunk)) continue;
      link[side].heldBy = hold;
      hold.done();
    }
    this.#send(link[side], chunk);
  }

  #send(flow: Flow, chunk: Buffer | null): void {
    flow.backlog.push({ chunk, due: performance.now() + this.#delay });
    this.#flush(flow);
  }

  #flush(flow: Flow): void {
    clearTimeout(flow.timer);
    if (this.#frozen || (this.#holds as Set<unknown>).has(flow.heldBy)) return;
    for (let next; (next = flow.backlog[0]); flow.backlog.shift()) {
      const wait = next.due - performance.now();
      if (wait > 0) return void (flow.timer = setTimeout(() => this.#flush(flow), wait).unref());
      if (!flow.to.writable) continue;
      if (next.chunk) flow.to.write(next.chunk);
      else flow.to.end();
    }
  }

  #flushAll(): void {
    for (const { requests, replies } of this.#links) {
      this.#flush(requests);
      this.#flush(replies);
    }
  }

  #drop(link: Link): void {
    this.#links.delete(link);
    link.requests.to.destroy();
    link.replies.to.destroy();
  }
}

export const startProxy = (target: ProxyTarget): Promise<FaultProxy> =>
  new FaultProxy().listen(target);
