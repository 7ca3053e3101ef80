import { storeOptionsFromQuery } from '../kit/url-options.js';
import { zookeeperStore } from './index.js';

/** `zookeeper://user:password@host:port,host:port/chroot?prefix=/locks&sessionTimeout=10s` */
export const fromUrl = (url: string) => {
  const [servers = '', search] = url.split(/\?(.*)/s);
  const query = Object.fromEntries(new URLSearchParams(search));
  // Every name goes through, so that the store can refuse a misspelt one.
  return zookeeperStore(servers, storeOptionsFromQuery<typeof query>(query, Object.keys(query)));
};
