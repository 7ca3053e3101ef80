import type { LazyModuleLoader } from '@nestjs/core';
import { around } from './patch.js';

/** Nest has no hook for a lazy module. An error of `listener` rejects the `load`. */
export function afterLazyLoad(loader: LazyModuleLoader, listener: () => void): void {
  around(loader, 'load', async (proceed) => {
    const moduleRef = await proceed();
    listener();
    return moduleRef;
  });
}
