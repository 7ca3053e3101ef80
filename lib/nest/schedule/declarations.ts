import type { LockOptions } from '../../engine/options.js';
import { naming } from '../decorator/locked-method.js';
import type { Schedule } from './schedule-metadata.js';

export interface JobOptions extends Pick<LockOptions, 'ttl' | 'store'> {
  /** Default `Class.method`. Set it to keep the key across a rename or a minifier. */
  key?: string;
}

/** One use of `@OncePerTick` or `@WhileLeader`. */
export interface Declaration {
  readonly decorator: '@OncePerTick' | '@WhileLeader';
  /** `Class.method`. */
  readonly name: string;
  readonly property: string | symbol;
  readonly key: string;
  readonly options: Omit<JobOptions, 'key'>;
  schedule?: Schedule;
}

const declarations = new WeakMap<object, Declaration[]>();

export function declare(prototype: object, declaration: Declaration): Declaration {
  declarations.set(prototype, [...(declarations.get(prototype) ?? []), declaration]);
  return declaration;
}

/** The jobs that `prototype` has, or inherits and does not override. */
export function declarationsOf(prototype: object | null): Declaration[] {
  if (!prototype) return [];
  const inherited = declarationsOf(Object.getPrototypeOf(prototype) as object | null);
  return [
    ...inherited.filter(({ property }) => !Object.hasOwn(prototype, property)),
    ...(declarations.get(prototype) ?? []),
  ];
}

export function namingJob<T>(job: Pick<Declaration, 'decorator' | 'name'>, check: () => T): T {
  return naming(job.name, check, job.decorator);
}
