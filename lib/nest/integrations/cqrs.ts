import { isObject, withMembers } from './discovery.js';
import { asEvent } from './events.js';
import type { Intake } from './intake.js';
import { around } from './patch.js';
import type { AnyFunction } from './patch.js';

interface Handler {
  handle?: AnyFunction;
}

/** The `EventBus` of @nestjs/cqrs. */
interface EventBus {
  publishAll: AnyFunction;
  registerSagas: AnyFunction;
  /** Takes a handler's provider, or before version 11 the handler itself. */
  bind: (handler: Handler & { instance?: Handler }) => void;
  subject$?: { next: AnyFunction };
  commandBus: { execute: AnyFunction };
  moduleRef: { resolve: (...args: unknown[]) => Promise<unknown> };
}

/** Makes the handlers of each event new owners, and lets them finish at shutdown. */
export function isolateCqrsEvents(instances: readonly object[], intake: Intake): void {
  const tracked = new WeakSet<object>();
  const trackHandler = (handler: unknown) => {
    if (!isObject(handler) || tracked.has(handler)) return handler;
    tracked.add(handler);
    around(handler as Handler, 'handle', (proceed) => intake.track(proceed()));
    return handler;
  };

  for (const bus of withMembers<EventBus>(instances, 'publishAll', 'registerSagas')) {
    // Aggregates and custom publishers all end up here, and handlers and sagas all start here.
    if (bus.subject$) around(bus.subject$, 'next', asEvent);
    around(bus, 'bind', (proceed, [handler]) => {
      trackHandler(handler.instance ?? handler);
      return proceed();
    });

    // Sagas send their commands through the one, and the other makes request-scoped handlers.
    const { commandBus, moduleRef } = bus;
    bus.commandBus &&= { execute: (...args) => intake.track(commandBus.execute(...args)) };
    bus.moduleRef &&= Object.assign(Object.create(moduleRef) as object, {
      resolve: (...args: unknown[]) => moduleRef.resolve(...args).then(trackHandler),
    });
  }
}
