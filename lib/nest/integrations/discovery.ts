import { isProxy } from 'node:util/types';
import type { ModulesContainer } from '@nestjs/core';

export type Provider = ReturnType<typeof providersOf>[number];

/** An app's providers and controllers, without their aliases. */
export function providersOf(modules: ModulesContainer) {
  return [...modules.values()]
    .flatMap(({ providers, controllers }) => [...providers.values(), ...controllers.values()])
    .filter(({ isAlias }) => !isAlias);
}

export function instancesOf(modules: ModulesContainer): object[] {
  const instances = providersOf(modules).map(({ instance }): unknown => instance);
  return [...new Set(instances)].filter(isObject);
}

/** The instances, and the objects in their fields, such as a client or queue made in a constructor. */
export function withFields(instances: readonly object[]): object[] {
  // A provider's value may be a huge table or buffer.
  const holders = instances.filter((value) => !isProxy(value) && !(Symbol.iterator in value));
  const fields = holders
    // Descriptors, so that no getter runs.
    .flatMap((holder) => Object.values(Object.getOwnPropertyDescriptors(holder)))
    .map(({ value }): unknown => value)
    .filter(isObject);
  return [...instances, ...fields.filter((field) => !isProxy(field))];
}

/**
 * The instances whose class has all of `members`. Optional packages are recognised by their shape,
 * so that nothing imports them, and minifiers keep member names.
 */
export function withMembers<T>(instances: readonly object[], ...members: (keyof T)[]): T[] {
  return instances.filter((instance) => {
    // Not the instance itself: a mock or a proxy provider may answer, or throw, for any name.
    const prototype = Object.getPrototypeOf(instance) as object | null;
    return prototype && members.every((member) => member in prototype);
  }) as T[];
}

export function isObject(value: unknown): value is object {
  return typeof value === 'object' && value !== null;
}
