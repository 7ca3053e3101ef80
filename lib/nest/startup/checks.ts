import type { InjectionToken, Provider } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { LockUsageError } from '../../core/errors.js';
import { LockService } from '../../lock.service.js';
import { checkService } from '../decorator/lock.interceptor.js';

/** Every copy of this package has the same one, so that each can find the others' modules. */
const REGISTRATION = Symbol.for('nestjs-distributed-lock:registration');

/**
 * Providers that fail start-up with the cause of a mistaken set-up. They must come first in the
 * module, so that they fail before a provider that only suffers from the mistake.
 */
export function startupChecks(optionsToken: InjectionToken): Provider[] {
  return [
    // `forRoot` and `forRootAsync` replace this one.
    { provide: optionsToken, useFactory: refuseBareModule },
    { provide: Symbol('LockService check'), inject: [LockService], useFactory: checkService },
    { provide: REGISTRATION, inject: [ModulesContainer], useFactory: checkSingleRegistration },
  ];
}

function refuseBareModule(): never {
  throw new LockUsageError(
    'LockModule is imported without options. Import LockModule.forRoot(...) once, in the root ' +
      'module. It is global, so other modules need not import it',
  );
}

/** A call re-enters only within one registration, so with two it could wait for its own holder. */
function checkSingleRegistration(modules: ModulesContainer): void {
  const registered = [...modules.values()].filter(({ providers }) => providers.has(REGISTRATION));
  if (registered.length === 1) return;
  if (new Set(registered.map(({ metatype }) => metatype)).size > 1) {
    throw new LockUsageError(
      'This app has the LockModule of two copies of nestjs-distributed-lock. ' +
        'Keep one copy: "npm ls nestjs-distributed-lock" shows where each comes from',
    );
  }
  const importers = [...modules.values()]
    .filter(({ imports }) => registered.some((module) => imports.has(module)))
    .map(({ metatype }) => metatype.name);
  throw new LockUsageError(
    `LockModule is registered more than once, in ${importers.join(' and ')}. ` +
      'It is global: call forRoot or forRootAsync once, and name further stores in "stores". ' +
      'To test such an app, override its LockService with createLockTestKit().locks',
  );
}
