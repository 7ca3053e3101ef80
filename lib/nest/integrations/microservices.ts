import { isPromise } from 'node:util/types';
import type { ModulesContainer } from '@nestjs/core';
import { Observable, isObservable } from 'rxjs';
import { detach } from '../../engine/detach.js';
import { expectReply } from '../transports/message-errors.filter.js';
import { isObject } from './discovery.js';
import type { Intake } from './intake.js';
import { advised, around } from './patch.js';
import type { AnyFunction } from './patch.js';

type Handler = (data: unknown, context: unknown) => unknown;
type AddHandler = (pattern: unknown, handler: Handler, isEvent?: boolean, extras?: object) => void;

/** The `Server` of @nestjs/microservices. */
interface Server {
  addHandler: AddHandler;
  listen: AnyFunction;
  close(): unknown;
}

/** Makes each message a new owner, and stops the app's servers before locks are refused. */
export function isolateServers(modules: ModulesContainer, intake: Intake): void {
  // Before 11.1.4, Nest shows its servers to nobody.
  modules.getRpcTargetRegistry?.<Server>().subscribe((server) => {
    around(server, 'addHandler', (proceed, [pattern, handler, isEvent, extras]) =>
      proceed([pattern, watchHandler(handler, isEvent, intake), isEvent, extras]),
    );
    closeOnStop(server, intake);
  });
}

function watchHandler(handler: Handler, isEvent: boolean | undefined, intake: Intake): Handler {
  // A closed server cannot reply, or else it waits for its requests by itself.
  const track = (result: unknown) => (isEvent ? intake.track(result) : result);
  // Behind an interceptor, the handler runs only when the server subscribes.
  const watchStream = (result: unknown) =>
    isObservable(result)
      ? track(new Observable((subscriber) => detach(() => result.subscribe(subscriber))))
      : result;

  return advised(handler, (proceed, [, context]) => {
    if (!isEvent && isObject(context)) expectReply(context);
    const result = detach(proceed);
    return isPromise(result) ? track(result.then(watchStream)) : watchStream(result);
  });
}

/** Nest closes the server too, before us or after an early `drain()`, and not all allow that twice. */
function closeOnStop(server: Server, intake: Intake): void {
  let isListening = false;
  let closed: Promise<unknown> | undefined;
  around(server, 'listen', (proceed) => {
    isListening = true;
    closed = undefined;
    return detach(proceed);
  });
  around(server, 'close', (proceed) => {
    isListening = false;
    return (closed ??= new Promise((resolve) => resolve(proceed())));
  });
  intake.onStop(() => (isListening ? [server.close()] : []));
}
