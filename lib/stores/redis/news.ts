import type { StoreListener } from '../../contract/store.js';

/**
 * Passes on what a script has to tell this session.
 *
 * @param trustsGrants Whether a grant counts as it is. With replicas, only a waiter's own write does.
 */
export function passOn(message: string, listener: StoreListener, trustsGrants: boolean): void {
  for (const line of message.split('\n')) {
    const [news, ...numbers] = line.split(' ');
    const [id = NaN, token, ttl = 0, since = 0] = numbers.map(Number);
    if (news === 'lost') listener.lost(id);
    else if (news !== 'granted' || !trustsGrants) listener.wake(id);
    else listener.granted(id, { status: 'granted', token, ttl }, since);
  }
}
