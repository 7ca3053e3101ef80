import type { AbstractHttpAdapter } from '@nestjs/core';
import { detach } from '../../engine/detach.js';
import { isObject } from './discovery.js';
import { around, asNewOwner } from './patch.js';
import type { AnyFunction } from './patch.js';

/**
 * Makes each request a new owner, even when a holder has started the server. It is done where
 * requests come from, and not in an interceptor, which would cut off a lock or scope that the
 * app's own middleware has opened.
 */
export function isolateRequests(adapter: AbstractHttpAdapter | undefined): void {
  const server: unknown = adapter?.getHttpServer();
  if (isObject(server)) around(server as { listen?: AnyFunction }, 'listen', asNewOwner);

  // Fastify's `inject` needs no server, and its result starts the request when it is awaited.
  around(
    adapter?.getInstance<{ inject?: AnyFunction } | undefined>() ?? {},
    'inject',
    (proceed) => {
      const request = detach(proceed);
      if (isObject(request)) around(request as { then?: AnyFunction }, 'then', asNewOwner);
      return request;
    },
  );
}
