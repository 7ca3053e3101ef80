import { isObject, withMembers } from './discovery.js';
import { advised, around, asNewOwner } from './patch.js';
import type { AnyFunction } from './patch.js';

interface ClientProxy {
  send: AnyFunction;
  createObserver: AnyFunction;
}

interface ClientGrpcProxy {
  createClientByServiceName: AnyFunction;
  readonly clients?: Map<string, GrpcStub>;
}

/** A client of grpc-js. Its prototype has the service's methods. */
type GrpcStub = Record<string, (...args: unknown[]) => unknown>;

type Exports = Partial<Record<'ClientProxy' | 'ClientGrpcProxy', { prototype: object }>>;

/** In a variable, so that no bundler follows the import. */
const PACKAGE = '@nestjs/microservices';

const isolated = new WeakSet<object>();

/** A reply would otherwise run in the context of whichever call opened the connection. */
export async function isolateReplies(objects: readonly object[]): Promise<void> {
  // The import reaches clients that are no providers. In a bundle it fails, or finds another copy.
  const imported = (await import(/* webpackIgnore: true */ PACKAGE).catch(() => ({}))) as Exports;
  const clients = withMembers<ClientProxy>(objects, 'send', 'createObserver');
  const grpcClients = withMembers<ClientGrpcProxy>(clients, 'createClientByServiceName');

  for (const client of [imported.ClientProxy?.prototype, ...clients]) {
    changeResults(client, 'createObserver', (observer: AnyFunction) =>
      advised(observer, asNewOwner),
    );
  }
  for (const client of [imported.ClientGrpcProxy?.prototype, ...grpcClients]) {
    changeResults(client, 'createClientByServiceName', isolateStub);
  }
  // A provider may have asked for its service already.
  for (const { clients: stubs } of grpcClients) stubs?.forEach(isolateStub);
}

/** Passes the results of a method through `change`, for every object that shares the method. */
function changeResults<T>(client: object | undefined, method: string, change: (result: T) => T) {
  const prototype = definerOf(client, method);
  if (!prototype || isolated.has(prototype)) return;
  isolated.add(prototype);
  around(prototype as Record<string, AnyFunction>, method, (proceed) => change(proceed() as T));
}

function definerOf(target: object | null | undefined, member: string): object | null | undefined {
  if (!target || Object.hasOwn(target, member)) return target;
  return definerOf(Object.getPrototypeOf(target) as object | null, member);
}

/** A reply comes as a callback, or as an event of the call. */
function isolateStub(stub: GrpcStub): GrpcStub {
  if (isolated.has(stub)) return stub;
  isolated.add(stub);
  const isolate = (arg: unknown) =>
    typeof arg === 'function' ? advised(arg as AnyFunction, asNewOwner) : arg;
  for (const method of Object.keys(Object.getPrototypeOf(stub) as object)) {
    around(stub, method, (proceed, args) => {
      const call = proceed(args.map(isolate));
      if (isObject(call)) around(call as { emit?: AnyFunction }, 'emit', asNewOwner);
      return call;
    });
  }
  return stub;
}
