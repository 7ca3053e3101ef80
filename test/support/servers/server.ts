import type { Controls, TestNode } from './node.js';

export type { RestartOptions, TestNode } from './node.js';

/** A throw-away store. Its controls act on all of its nodes at once. */
export interface TestServer extends Controls {
  /** For `storeFromUrl`. It has no query, so options can be appended after a `?`. */
  readonly url: string;
  readonly nodes: TestNode[];
  readonly ports: number[];
  /** The first node's port. */
  readonly port: number;
  /** Where a topology has a primary: crashes it, and resolves it once another has taken over. */
  failover?(): Promise<TestNode>;
  /** Where nodes replicate: resolves when the topology could survive a failover again. */
  settled?(): Promise<void>;
}

export function serverOf(url: string, nodes: TestNode[]): TestServer {
  const each = async (action: (node: TestNode) => Promise<void>) => {
    await Promise.all(nodes.map(action));
  };
  return {
    url,
    nodes,
    ports: nodes.map(({ port }) => port),
    port: nodes[0]!.port,
    freeze: () => nodes.forEach((node) => node.freeze()),
    thaw: () => nodes.forEach((node) => node.thaw()),
    kill: () => each((node) => node.kill()),
    restart: (options) => each((node) => node.restart(options)),
    stop: () => each((node) => node.stop()),
  };
}

export const times = <T>(count: number, make: (index: number) => Promise<T>): Promise<T[]> =>
  Promise.all(Array.from({ length: count }, (_, index) => make(index)));
