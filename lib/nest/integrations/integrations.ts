import { Inject, Injectable } from '@nestjs/common';
import type {
  BeforeApplicationShutdown,
  OnApplicationBootstrap,
  OnModuleInit,
} from '@nestjs/common';
import { HttpAdapterHost, LazyModuleLoader, ModulesContainer } from '@nestjs/core';
import { LockService } from '../../lock.service.js';
import { findJobs, prepareElections, tickGates } from '../schedule/jobs.js';
import type { Job } from '../schedule/jobs.js';
import { maskGraphQlErrors } from '../transports/graphql-errors.js';
import { watchHttpErrors } from '../transports/http-errors.js';
import { MessageErrorsFilter, attachFilter } from '../transports/message-errors.filter.js';
import { isolateReplies } from './client-proxies.js';
import { isolateCqrsEvents } from './cqrs.js';
import { instancesOf, withFields } from './discovery.js';
import { isolateEvents } from './events.js';
import { isolateRequests } from './http-server.js';
import { Intake } from './intake.js';
import { isolateWorkers } from './job-queues.js';
import { afterLazyLoad } from './lazy-modules.js';
import { isolateServers } from './microservices.js';
import { isolateScheduledJobs } from './scheduler.js';
import { bindSharedQueues } from './shared-queues.js';

/** Fits the locks to whichever of Nest's own packages the app uses, each at the moment that it can. */
@Injectable()
export class Integrations
  implements OnModuleInit, OnApplicationBootstrap, BeforeApplicationShutdown
{
  private readonly intake: Intake;
  /** A microservice of Nest 11 runs its hooks twice if `init` is called before `listen`. */
  private phase: 'created' | 'initialised' | 'started' = 'created';

  /** Nest reads the handlers of gateways and microservices before it runs any hook. */
  constructor(
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(HttpAdapterHost) private readonly host: HttpAdapterHost,
    @Inject(LockService) private readonly locks: LockService,
    @Inject(LazyModuleLoader) private readonly loader: LazyModuleLoader,
  ) {
    this.intake = new Intake(locks.engine);
    attachFilter(modules, new MessageErrorsFilter(locks));
    isolateServers(modules, this.intake);
    // The scheduler's hook may run before ours, and would report a shared key less clearly.
    findJobs(modules);
  }

  /** All providers exist, and no event handler or scheduled job is registered yet. */
  async onModuleInit(): Promise<void> {
    if (this.phase !== 'created') return;
    this.phase = 'initialised';
    const { modules, locks, intake } = this;
    const instances = instancesOf(modules);
    const jobs = findJobs(modules);
    isolateRequests(this.host.httpAdapter);
    watchHttpErrors(this.host.httpAdapter, locks.events);
    isolateEvents(instances, intake);
    isolateCqrsEvents(instances, intake);
    isolateWorkers(instances, intake);
    isolateScheduledJobs(instances, tickGates(jobs, locks, intake), intake);
    if (jobs.length > 0) afterBootstrap(modules, prepareElections(jobs, locks));
    this.electInLazyModules(jobs);
    await isolateReplies(withFields(instances));
  }

  /** The GraphQL schema is built, and so is what providers make in `onModuleInit`. */
  onApplicationBootstrap(): void {
    if (this.phase !== 'initialised') return;
    this.phase = 'started';
    const instances = instancesOf(this.modules);
    maskGraphQlErrors(instances, this.locks.events);
    bindSharedQueues(withFields(instances));
  }

  beforeApplicationShutdown(): void {
    this.intake.finishBefore(instancesOf(this.modules));
  }

  private electInLazyModules(jobs: Job[]): void {
    const known = new Set(jobs.map(({ key }) => key));
    afterLazyLoad(this.loader, () => {
      const added = findJobs(this.modules).filter(({ key }) => !known.has(key));
      for (const { key } of added) known.add(key);
      prepareElections(added, this.locks)();
    });
  }
}

/**
 * Calls `start` once, after the last module's bootstrap hook. Ours is among the first, and a leader
 * that began then could send events that have no handlers yet.
 */
function afterBootstrap(modules: ModulesContainer, start: () => void): void {
  const inOrder = [...modules.values()]
    .filter((module) => module.getProviderByKey(module.metatype).isDependencyTreeStatic())
    .sort((one, other) => +other.isGlobal - +one.isGlobal || other.distance - one.distance);
  const last = inOrder.at(-1)!.instance as Partial<OnApplicationBootstrap>;
  const own = last.onApplicationBootstrap?.bind(last);
  last.onApplicationBootstrap = async () => {
    last.onApplicationBootstrap = own;
    await own?.();
    start();
  };
}
