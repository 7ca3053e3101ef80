import { Module } from '@nestjs/common';
import type { DynamicModule } from '@nestjs/common';
import { LockModule } from '../nest/lock.module.js';
import { LockService } from '../lock.service.js';
import { LockTestKit, simulatedOptions } from './lock-test-kit.js';
import type { LockTestOptions } from './lock-test-kit.js';
import { Simulation } from './simulation.js';

/** `LockModule` on the memory store, with a `LockTestKit` to inject. It is global. */
@Module({})
export class LockTestingModule {
  static forRoot(options: LockTestOptions = {}): DynamicModule {
    return {
      module: LockTestingModule,
      global: true,
      imports: [
        LockModule.forRootAsync({
          inject: [Simulation],
          useFactory: (simulation: Simulation) => simulatedOptions(simulation, options),
        }),
      ],
      providers: [
        Simulation,
        {
          provide: LockTestKit,
          inject: [LockService, Simulation],
          useFactory: (locks: LockService, simulation: Simulation) =>
            new LockTestKit(locks, simulation),
        },
      ],
      exports: [LockTestKit, Simulation],
    };
  }
}
