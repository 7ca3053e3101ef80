import { detach } from '../../engine/detach.js';
import { asEventSender } from '../../engine/ownership/event-transactions.js';
import { withMembers } from './discovery.js';
import type { Intake } from './intake.js';
import { advised, around } from './patch.js';
import type { AnyFunction } from './patch.js';

type ListenerOptions = boolean | { async?: boolean; nextTick?: boolean; promisify?: boolean };
type Subscribe = (event: unknown, listener: AnyFunction, options?: ListenerOptions) => unknown;

/** The `EventEmitter2` of @nestjs/event-emitter. */
interface Emitter {
  emit: AnyFunction;
  emitAsync: AnyFunction;
  on: Subscribe;
  addListener: Subscribe;
  prependListener: Subscribe;
}

/** Nobody awaits an event's handlers, so inside the sender's lock they would run beside it. */
export function isolateEvents(instances: readonly object[], intake: Intake): void {
  for (const emitter of withMembers<Emitter>(instances, 'emit', 'emitAsync', 'prependListener')) {
    around(emitter, 'emit', asEvent);
    for (const name of ['on', 'addListener', 'prependListener'] as const) {
      around(emitter, name, (proceed, [event, listener, options]) =>
        proceed([event, watchListener(listener, options, intake), options]),
      );
    }
  }
}

/** The advice for a function that starts an event's handlers. */
export function asEvent(proceed: () => unknown): unknown {
  return detach(() => asEventSender(proceed));
}

function watchListener(
  listener: AnyFunction,
  options: ListenerOptions | undefined,
  intake: Intake,
): AnyFunction {
  // The emitter refuses it in its own words.
  if (typeof listener !== 'function') return listener;
  const inherits = isAwaitedByEmitAsync(listener, options);
  const watched = advised(listener, (proceed) =>
    intake.track(inherits ? proceed() : asEvent(proceed)),
  );
  // `off` finds a wrapped listener by its `_origin`.
  return new Proxy(watched, {
    get: (target, name): unknown =>
      Reflect.get(target, name) ?? (name === '_origin' ? listener : undefined),
  });
}

/** `emitAsync` does not wait for a deferred listener, such as `{ async: true }`, unless it is promisified. */
function isAwaitedByEmitAsync(listener: AnyFunction, options: ListenerOptions = true): boolean {
  const { async, nextTick, promisify } =
    typeof options === 'boolean' ? { async: !options } : (options ?? {});
  return !(async || nextTick) || (promisify ?? listener.constructor.name === 'AsyncFunction');
}
