// Checked by `tsc --noEmit`: each expected error that does not occur fails the build.
import { DistributedLock } from 'nestjs-distributed-lock';
import type { DistributedLockOptions, LockService } from 'nestjs-distributed-lock';
import type { Observable } from 'rxjs';

declare function some<T>(): T;

export class Accepted {
  @DistributedLock({ key: 'k:{id}' })
  async plain(id: string) {
    return id;
  }

  @DistributedLock({ key: (id: string) => `k:${id}` })
  generic<T>(id: string, value: T): Promise<T> {
    return Promise.resolve(value);
  }

  @DistributedLock({ key: 'k' })
  untyped(): Promise<any> {
    return some();
  }

  @DistributedLock({ key: 'k' })
  failing(): Promise<never> {
    return some();
  }

  @DistributedLock({ key: 'k', onBusy: 'skip' })
  async nothing() {}

  @DistributedLock({ key: 'k', onBusy: 'skip' })
  optional(): Promise<number | undefined> {
    return some();
  }

  @DistributedLock({ key: 'k', onBusy: async () => 0 })
  supplied(): Promise<number> {
    return some();
  }

  @DistributedLock({ key: 'k', onBusy: () => 'busy' })
  literal(): Promise<'done' | 'busy'> {
    return some();
  }

  @DistributedLock({ key: 'k', onBusy: () => ({ status: 'busy', items: [] }) })
  record(): Promise<{ status: 'done' | 'busy'; items: string[] }> {
    return some();
  }

  @DistributedLock({ key: 'k', observable: true })
  stream(): Observable<number> {
    return some();
  }

  @DistributedLock({
    key: [{ key: 'prices', mode: 'read' }, 'order:{id}'],
    when: (id: string) => id !== 'demo',
    signal: (_id: string, signal?: AbortSignal) => signal,
    note: (id: string) => `paying ${id}`,
    namespace: () => 'acme',
  })
  async fromArguments(_id: string, _signal?: AbortSignal) {}

  @DistributedLock({ key: (id: string) => [{ key: id, mode: 'read' }], note: 'report' })
  async modesFromArguments(_id: string) {}

  @DistributedLock({ key: 'k', permits: 4, weight: 2, namespace: false })
  async weighted() {}
}

export const refusedOptions: DistributedLockOptions[] = [
  // @ts-expect-error One signal would serve every call for good.
  { key: 'k', signal: some<AbortSignal>() },
  // @ts-expect-error A lock cannot wait for the answer.
  { key: 'k', when: async () => true },
  // @ts-expect-error A note is text.
  { key: 'k', note: () => 7 },
  // @ts-expect-error The function of a namespace gets no arguments.
  { key: 'k', namespace: (tenant: string) => tenant },
  // @ts-expect-error No such mode.
  { key: [{ key: 'k', mode: 'shared' }] },
];

export class Refused {
  // @ts-expect-error A synchronous method cannot wait for a lock.
  @DistributedLock({ key: 'k' })
  synchronous() {
    return 1;
  }

  // @ts-expect-error A generator's body runs after the call has returned.
  @DistributedLock({ key: 'k' })
  async *generator() {
    yield 1;
  }

  // @ts-expect-error An Observable needs `observable: true`.
  @DistributedLock({ key: 'k' })
  stream(): Observable<number> {
    return some();
  }

  // @ts-expect-error So does one inside a promise.
  @DistributedLock({ key: 'k' })
  promisedStream(): Promise<Observable<number>> {
    return some();
  }

  // @ts-expect-error `observable: true` needs an Observable.
  @DistributedLock({ key: 'k', observable: true })
  async promise() {}

  // @ts-expect-error The result must admit `undefined`.
  @DistributedLock({ key: 'k', onBusy: 'skip' })
  required(): Promise<number> {
    return some();
  }

  // @ts-expect-error The result must admit what `onBusy` supplies.
  @DistributedLock({ key: 'k', onBusy: () => 'busy' })
  supplied(): Promise<number> {
    return some();
  }
}

export async function results(locks: LockService) {
  const plain: number = await locks.withLock('k', async () => 1);
  const supplied: number | string = await locks.withLock('k', () => 1, { onBusy: () => 'busy' });
  // @ts-expect-error A skipped call resolves `undefined`.
  const skipped: number = await locks.withLock('k', () => 1, { onBusy: 'skip' });
  await using handle = await locks.acquire(['a', 'b']);
  return [plain, supplied, skipped, handle.token];
}
