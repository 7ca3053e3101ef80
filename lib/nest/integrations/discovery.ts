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
