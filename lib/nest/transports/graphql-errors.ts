import { isPromise } from 'node:util/types';
import { LockError } from '../../core/errors.js';
import type { LockEvents } from '../../engine/events.js';
import { withMembers } from '../integrations/discovery.js';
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
  // graphql-js treats an error that a resolver returns as one that it throws.
  const mask = (outcome: unknown): unknown => {
    if (!(outcome instanceof LockError)) return outcome;
    logFailure(events, outcome);
    const { code, message, statusCode } = publicFailure(outcome);
    // Not an HttpException, whose code the Apollo driver would overwrite.
    return Object.assign(new Error(message), { extensions: { code, status: statusCode } });
  };
  const rethrow = (error: unknown): never => {
    throw mask(error);
  };
  const masked = (resolver: Resolver): Resolver =>
    function (this: unknown, ...args) {
      try {
        const result = resolver.apply(this, args);
        return isPromise(result) ? result.then(mask, rethrow) : mask(result);
      } catch (error) {
        return rethrow(error);
      }
    };

  for (const { _schema: schema } of withMembers<SchemaHost>(instances, 'schema')) {
    for (const [name, type] of Object.entries(schema?.getTypeMap?.() ?? {})) {
      // All schemas of the process share the introspection types.
      if (name.startsWith('__')) continue;
      for (const field of Object.values(type.getFields?.() ?? {})) {
        field.resolve &&= masked(field.resolve);
        field.subscribe &&= masked(field.subscribe);
      }
    }
  }
}
