import { Catch, Inject, Optional } from '@nestjs/common';
import type { ArgumentsHost, ExceptionFilter, Type } from '@nestjs/common';
import { MetadataScanner } from '@nestjs/core';
import type { ApplicationConfig, ModulesContainer } from '@nestjs/core';
import { throwError } from 'rxjs';
import { LockError } from '../../core/errors.js';
import { LockService } from '../../lock.service.js';
import { logFailure, publicFailure } from './failures.js';
import { grpcStatusOf, isGrpcCall } from './grpc-errors.js';

// The keys under which Nest's own decorators keep their metadata.
const FILTERS = '__exceptionFilters__';
const CAUGHT_TYPES = '__filterCatchExceptions__';
const IS_GATEWAY = 'websockets:is_gateway';
const MESSAGE_HANDLER = 'microservices:handler_type';

/** A client of socket.io or of ws. Only the second has a `readyState`. */
interface Socket {
  readonly readyState?: unknown;
  emit(event: string, payload: unknown): void;
  send(text: string): void;
}

const leftToOthers = new WeakSet<LockError>();
const requestContexts = new WeakSet<object>();

/** Keeps our filter from taking an error that belongs to a global one, which ranks below it. */
export function leaveToOtherFilters(error: LockError): void {
  leftToOthers.add(error);
}

/** Notes that a message's sender will hear of an error. A filter cannot tell a request from an event. */
export function expectReply(context: object): void {
  requestContexts.add(context);
}

/** Nest picks a filter with `instanceof`, and a filter that it has picked cannot decline. */
class UnclaimedLockError {
  static [Symbol.hasInstance](error: unknown): boolean {
    return error instanceof LockError && !leftToOthers.has(error);
  }
}

/** Gives a microservice's or a gateway's client the error's code, where Nest says "Internal server error". */
@Catch(UnclaimedLockError)
export class MessageErrorsFilter implements ExceptionFilter {
  constructor(
    // It stays on the class, which a test may also put in an app without LockModule.
    @Optional() @Inject(LockService) private readonly locks?: LockService,
  ) {}

  catch(error: LockError, host: ArgumentsHost): unknown {
    const type = host.getType();
    const isGrpc = type === 'rpc' && isGrpcCall(host);
    const isHeard =
      type !== 'rpc' || isGrpc || requestContexts.has(host.switchToRpc().getContext());
    if (this.locks) logFailure(this.locks.events, error, { isHeard });

    if (isGrpc) return throwError(() => grpcStatusOf(error));
    const payload = { status: 'error', ...publicFailure(error) };
    if (type === 'rpc') return throwError(() => payload);
    if (type === 'ws') return emitException(host.switchToWs().getClient<Socket>(), payload);
    throw error;
  }
}

function emitException(client: Socket, data: object): void {
  if (typeof client.readyState === 'number')
    client.send(JSON.stringify({ event: 'exception', data }));
  else client.emit('exception', data);
}

/**
 * Puts `filter` on every gateway and message controller, below their own filters. A global one would
 * not do: neither gateways nor the microservices of a hybrid app use those.
 */
export function attachFilter(modules: ModulesContainer, filter: MessageErrorsFilter): void {
  for (const module of modules.values()) {
    const classesOf = (wrappers: typeof module.providers) =>
      [...wrappers.values()].flatMap(({ metatype, isFactory }) =>
        metatype && !isFactory ? [metatype as Type] : [],
      );
    const gateways = classesOf(module.providers).filter((type) =>
      Reflect.getMetadata(IS_GATEWAY, type),
    );
    for (const type of [...gateways, ...classesOf(module.controllers).filter(handlesMessages)]) {
      const filters = (Reflect.getMetadata(FILTERS, type) ?? []) as unknown[];
      if (!filters.includes(MessageErrorsFilter)) {
        Reflect.defineMetadata(FILTERS, [MessageErrorsFilter, ...filters], type);
      }
      // Nest has already scanned the class, so it makes the filter itself only in later apps.
      if (!module.injectables.has(MessageErrorsFilter)) {
        module.addInjectable({ provide: MessageErrorsFilter, useValue: filter }, 'filter');
      }
    }
  }
}

function handlesMessages({ prototype }: Type): boolean {
  const methods = prototype as Record<string, object>;
  return new MetadataScanner()
    .getAllMethodNames(methods)
    .some((name) => Reflect.hasMetadata(MESSAGE_HANDLER, methods[name]!));
}

/** Whether one of the app's global filters catches `error`. */
export function hasGlobalFilter(config: ApplicationConfig, error: LockError): boolean {
  const classes = [
    ...config.getGlobalFilters().map(({ constructor }) => constructor),
    ...config.getGlobalRequestFilters().map(({ metatype }) => metatype ?? Object),
  ];
  return classes.some((filter) => {
    const types = (Reflect.getMetadata(CAUGHT_TYPES, filter) ?? []) as Type[];
    return types.length === 0 || types.some((type) => error instanceof type);
  });
}
