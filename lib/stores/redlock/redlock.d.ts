// The package's own types do not resolve under `nodenext`. These cover what we use, and say what
// its code really does: it passes resources on to its clients without looking at them.
declare module 'redlock' {
  export interface Client<Resource> {
    evalsha(hash: string, keys: number, args: [Resource, string, number?]): Promise<number>;
  }

  export class Lock<Resource> {
    constructor(
      redlock: Redlock<Resource>,
      resources: [Resource],
      value: string,
      attempts: [],
      expiration: number,
    );
    readonly value: string;
  }

  export class ExecutionError extends Error {}

  export default class Redlock<Resource> {
    constructor(clients: Client<Resource>[], settings: { retryCount: number });
    readonly scripts: Record<`${'acquire' | 'extend' | 'release'}Script`, { hash: string }>;
    acquire(resources: [Resource], duration: number): Promise<Lock<Resource>>;
    extend(lock: Lock<Resource>, duration: number): Promise<unknown>;
    release(lock: Lock<Resource>): Promise<unknown>;
  }
}
