import { Cluster, Redis } from 'ioredis';
import type { ClusterNode, ClusterOptions, RedisOptions } from 'ioredis';
import { bareSettings } from '../connection/dial.js';
import { isCluster } from './target.js';
import type { Template } from './target.js';

/** A URL, or a client's settings, in a form that can go to a worker thread. */
export type Portable =
  | string
  | { readonly server: RedisOptions }
  | { readonly nodes: ClusterNode[]; readonly cluster: ClusterOptions };

/** Functions that the store would use, such as a custom `dnsLookup`, stay in and fail the copy. */
export function toPortable(target: unknown, template: Template): Portable {
  if (typeof target === 'string') return target;
  if (!isCluster(template)) return { server: withoutUnused(template.options) };
  const defaults: object = new Cluster([], { lazyConnect: true }).options;
  const given = Object.entries(template.options).filter(
    ([name, value]) => value !== Reflect.get(defaults, name) && !name.endsWith('RetryStrategy'),
  );
  const redisOptions = withoutUnused(template.options.redisOptions ?? {});
  const nodes = Reflect.get(template, 'startupNodes') as ClusterNode[];
  return { nodes, cluster: { ...Object.fromEntries(given), redisOptions } };
}

export function fromPortable(portable: Portable): string | Template {
  if (typeof portable === 'string') return portable;
  return 'server' in portable
    ? new Redis({ ...portable.server, lazyConnect: true })
    : new Cluster(portable.nodes, { ...portable.cluster, lazyConnect: true });
}

function withoutUnused(options: object): RedisOptions {
  const replaced = bareSettings(0);
  const isUsed = ([name, value]: [string, unknown]) =>
    typeof value !== 'function' || !(name in replaced);
  return Object.fromEntries(Object.entries(options).filter(isUsed));
}
