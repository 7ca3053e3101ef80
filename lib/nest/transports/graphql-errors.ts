import { isPromise } from 'node:util/types';
import { LockError } from '../../core/errors.js';
import type { LockEvents } from '../../engine/events.js';
import { isObject, withMembers } from '../integrations/discovery.js';
import { around } from '../integrations/patch.js';
import { logFailure, publicFailure } from './failures.js';

type Resolver = (...args: unknown[]) => unknown;

interface Field {
  resolve?: Resolver;
  subscribe?: Resolver;
}

interface Schema {
  getTypeMap(): Record<string, { getFields?(): Record<string, Field> }>;
}

/** The `GraphQLSchemaHost` of @nestjs/graphql, whose `schema` throws until `_schema` is set. */
interface SchemaHost {
  schema: Schema;
  _schema?: Partial<Schema>;
}

/**
 * GraphQL sends an error's own message, and ours may name the store's address. The schema is the
 * one place that comes after the app's filters, and that field resolvers, which have none, pass too.
 */
export function maskGraphQlErrors(instances: readonly object[], events: LockEvents): void {
  const mask = (error: unknown): unknown => {
    if (!(error instanceof LockError)) return error;
    logFailure(events, error);
    const { code, message, statusCode } = publicFailure(error);
    // Not an HttpException, whose code the Apollo driver would overwrite.
    return Object.assign(new Error(message), { extensions: { code, status: statusCode } });
  };
  const rethrow = (error: unknown): never => {
    throw mask(error);
  };
  // graphql-js treats an error that a resolver returns, even as an item of a list, as one that it throws.
  const maskValue = (value: unknown): unknown => {
    if (isPromise(value)) return value.then(maskValue, rethrow);
    return Array.isArray(value) && value.some(mayFail) ? value.map(maskValue) : mask(value);
  };
  const maskEvents = (source: unknown): unknown => {
    if (isPromise(source)) return source.then(maskEvents, rethrow);
    if (!isObject(source) || !(Symbol.asyncIterator in source)) return mask(source);
    const iterator = (source as AsyncIterable<unknown>)[Symbol.asyncIterator]();
    around(iterator, 'next', (proceed) => maskValue(proceed()));
    return { [Symbol.asyncIterator]: () => iterator };
  };
  const masked = (resolver: Resolver, maskResult: (result: unknown) => unknown): Resolver =>
    function (this: unknown, ...args) {
      try {
        return maskResult(resolver.apply(this, args));
      } catch (error) {
        return rethrow(error);
      }
    };

  for (const { _schema: schema } of withMembers<SchemaHost>(instances, 'schema')) {
    for (const [name, type] of Object.entries(schema?.getTypeMap?.() ?? {})) {
      // All schemas of the process share the introspection types.
      if (name.startsWith('__')) continue;
      for (const field of Object.values(type.getFields?.() ?? {})) {
        field.resolve &&= masked(field.resolve, maskValue);
        field.subscribe &&= masked(field.subscribe, maskEvents);
      }
    }
  }
}

function mayFail(item: unknown): boolean {
  return Array.isArray(item) ? item.some(mayFail) : isPromise(item) || item instanceof LockError;
}
