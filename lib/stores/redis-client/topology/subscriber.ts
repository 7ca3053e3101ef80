import type { RedisOptions } from 'ioredis';
import { Connection } from '../connection/connection.js';
import { ifAvailable } from '../errors.js';
import type { ClientSetup } from '../config/setup.js';
import type { Ticker } from '../connection/ticker.js';

export interface SubscriberEvents {
  message(message: string): void;
  /** Messages sent before now may have been missed. */
  subscribed(): void;
}

/** Receives the notifications that scripts publish for this session. */
export function subscribe(
  options: RedisOptions,
  setup: ClientSetup,
  ticker: Ticker,
  events: SubscriberEvents,
): Connection | undefined {
  // A second subscriber would make a session look alive whose main thread is gone.
  if (setup.renewsOnly) return undefined;
  let isListening = false;
  const listen = async (): Promise<void> => {
    if ((await ifAvailable(connection.client.subscribe(setup.channel))) === undefined) {
      return connection.warnOnce('Redis refuses SUBSCRIBE, so waiters have to poll');
    }
    if (!isListening) events.subscribed();
    isListening = true;
  };
  const connection = new Connection(options, setup, ticker, {
    handshake: listen,
    probe: listen,
    changed: () => (isListening &&= connection.state === 'ready'),
  });
  connection.client.on('message', (_, message: string) => events.message(message));
  return connection;
}
