import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

export const HOST = '127.0.0.1';

const reservations = new Map<number, () => void>();

/**
 * A TCP port that stays ours even while its server is down. It lies below the range that the
 * system hands out, and a UDP socket of the same number keeps parallel test processes off it.
 */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = randomInt(12_000, 32_000);
    const marker = createSocket('udp4');
    try {
      await once(marker.bind(port, HOST), 'listening');
      const probe = createServer().listen(port, HOST);
      await once(probe, 'listening');
      await once(probe.close(), 'close');
      marker.unref();
      reservations.set(port, () => marker.close());
      return port;
    } catch {
      marker.close();
    }
  }
  throw new Error('Found no free loopback port');
}

export function releasePort(port: number): void {
  reservations.get(port)?.();
  reservations.delete(port);
}

/** `host:port,host:port`, as store URLs list their servers. */
export const addresses = (nodes: { port: number }[]): string =>
  nodes.map(({ port }) => `${HOST}:${port}`).join(',');
