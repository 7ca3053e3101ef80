import { Inject, Injectable } from '@nestjs/common';
import * as terminus from '@nestjs/terminus';
import { LockStoreError } from '../core/errors.js';
import { checkOptionNames } from '../core/validation.js';
import { LockService } from '../lock.service.js';

export interface LockHealthOptions {
  /** One of the module's named `stores`. By default, its main store. */
  store?: string;
}

/** Terminus 10 ignores a returned `down` and needs this thrown; 12 no longer has it. */
const { HealthCheckError } = terminus as {
  HealthCheckError?: new (message: string, causes: unknown) => Error;
};

/** Add it to the `providers` of the module that has your health controller. */
@Injectable()
export class LockHealthIndicator {
  constructor(@Inject(LockService) private readonly locks: LockService) {}

  /** Reports, under `key`, whether the store answers within the module's `storeTimeout`. */
  async pingCheck<Key extends string>(
    key: Key,
    options: LockHealthOptions = {},
  ): Promise<Record<Key, { status: 'up' | 'down'; message?: string }>> {
    checkOptionNames('pingCheck', options, ['store']);
    try {
      await this.locks.ping(options);
      return { [key]: { status: 'up' } } as Record<Key, { status: 'up' }>;
    } catch (error) {
      if (!(error instanceof LockStoreError)) throw error;
      // Health routes are often public, and the error's own message may name hosts.
      const message = 'The lock store does not answer';
      const down = { [key]: { status: 'down', message } };
      if (HealthCheckError) throw new HealthCheckError(message, down);
      return down as Record<Key, { status: 'down'; message: string }>;
    }
  }
}
