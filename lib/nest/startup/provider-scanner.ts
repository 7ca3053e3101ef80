import { isPromise } from 'node:util/types';
import { Inject, Injectable, Scope } from '@nestjs/common';
import type { OnApplicationBootstrap, OnModuleInit } from '@nestjs/common';
import { LazyModuleLoader, ModulesContainer } from '@nestjs/core';
import { STATIC_CONTEXT } from '@nestjs/core/injector/constants.js';
import { bind, checkClass } from '../decorator/binding.js';
import { LockInterceptor } from '../decorator/lock.interceptor.js';
import { isObject, providersOf } from '../integrations/discovery.js';
import type { Provider } from '../integrations/discovery.js';
import { afterLazyLoad } from '../integrations/lazy-modules.js';
import { scopeClsTransactions, watchClsHost } from '../transactions/nestjs-cls.js';
import {
  scopeDataSourceTransactions,
  scopeLoadedTypeorm,
} from '../transactions/typeorm-transactional.js';

/**
 * Checks the locked methods of an app's classes, binds what its value and factory providers give,
 * which property injection does not reach, and makes scopes of the transactions that it finds.
 */
@Injectable()
export class ProviderScanner implements OnModuleInit, OnApplicationBootstrap {
  private readonly watched = new WeakSet<Provider>();

  constructor(
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(LockInterceptor) private readonly interceptor: LockInterceptor,
    @Inject(LazyModuleLoader) loader: LazyModuleLoader,
  ) {
    // Other modules' hooks may run before ours, and a testing module may never run any.
    this.scan();
    afterLazyLoad(loader, () => this.scan());
  }

  onModuleInit(): void {
    this.scan();
  }

  onApplicationBootstrap(): void {
    this.scan();
  }

  private scan(): void {
    scopeLoadedTypeorm();
    const enhancers = [...this.modules.values()].flatMap(({ injectables }) => [
      ...injectables.values(),
    ]);
    for (const provider of [...providersOf(this.modules), ...enhancers]) {
      if (provider.inject && provider.metatype) this.watchFactory(provider);
      else checkClass((provider.metatype?.prototype as object) ?? null, this.interceptor);
      this.adoptStatic(provider);
      for (const host of provider.getStaticTransientInstances()) this.adopt(host?.instance);
    }
  }

  private adoptStatic({ token, instance }: Provider): void {
    if (!isObject(instance)) return;
    this.adopt(instance);
    scopeClsTransactions(token, instance);
    watchClsHost(instance);
    scopeDataSourceTransactions(instance);
  }

  private adopt<T>(instance: T): T {
    return bind(instance, this.interceptor);
  }

  /** A factory's result, and whether a dependency makes it request-scoped, may not be known yet. */
  private watchFactory(provider: Provider): void {
    if (this.watched.has(provider)) return;
    if (provider.isTransient || provider.scope === Scope.REQUEST) {
      this.watched.add(provider);
      return this.wrapFactory(provider);
    }
    // Nest keeps its first answer on the scope, so we must not ask before it has loaded the provider.
    const loaded = provider.getInstanceByContextId(STATIC_CONTEXT).donePromise;
    if (!loaded) return;
    this.watched.add(provider);
    loaded
      .then(() => {
        if (provider.isDependencyTreeStatic()) this.adoptStatic(provider);
        else this.wrapFactory(provider);
      })
      // The scan of `onModuleInit` meets the same error, and fails start-up with it.
      .catch(() => {});
  }

  /** Only for a factory that runs again and again, since Nest shows its results to nobody else. */
  private wrapFactory(provider: Provider): void {
    // A proxy keeps the factory's name and metadata.
    provider.metatype = new Proxy(provider.metatype as () => unknown, {
      apply: (factory, receiver, args) => {
        const made: unknown = Reflect.apply(factory, receiver, args);
        return isPromise(made) ? made.then((instance) => this.adopt(instance)) : this.adopt(made);
      },
    });
  }
}
