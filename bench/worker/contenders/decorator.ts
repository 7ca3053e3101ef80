import { Injectable, type INestApplicationContext } from '@nestjs/common';
import {
  DistributedLock,
  LockService,
  type DistributedLockOptions,
  type Leadership,
} from 'nestjs-distributed-lock';
import { PERMITS, SHARDS, type Endpoint, type Kind } from '../../protocol.js';
import { keyOf, TTL, type Locked, type Work } from '../contender.js';
import { startOurApp } from '../our-app.js';

type Options = Partial<Omit<DistributedLockOptions, 'onBusy' | 'observable'>>;

/** A provider for one kind only: a store that refuses a kind would stop the whole app's start. */
function providerOf(options: Options) {
  @Injectable()
  class Orders {
    @DistributedLock({ key: 'order:{id}', ...options })
    process(id: string, work: Work): Promise<void> {
      return work();
    }
  }
  return Orders;
}

let customers = 0;

const OPTIONS: Record<Kind, Options> = {
  mutex: {},
  read: { mode: 'read' },
  semaphore: { permits: PERMITS },
  'three-key': { key: ['order:{id}', 'stock:{id}', 'user:{id}'] },
  sharded: { shards: SHARDS, shardBy: () => customers++ },
  unfair: { fair: false },
  'hold-at-least': { holdAtLeast: 100 },
  election: {},
  lazy: { lazyRelease: true },
  kept: { lazyRelease: '50ms' },
  'kept-read': { mode: 'read', lazyRelease: '50ms' },
  scope: {},
  ticket: {},
  weight: { permits: PERMITS, weight: 2 },
  thread: { renew: 'thread' },
  note: { note: 'checkout of cart 4711 by web-3' },
  namespace: { namespace: () => 'acme' },
  'mixed-modes': { key: [{ key: 'order:{id}', mode: 'read' }, 'stock:{id}', 'user:{id}'] },
  'two-levels': {},
};

let app: INestApplicationContext | undefined;

export async function open(endpoint: Endpoint, kind: Kind): Promise<Locked> {
  const Orders = providerOf(OPTIONS[kind]);
  app = await startOurApp(endpoint, [Orders]);
  const locks = app.get(LockService);
  const orders = app.get(Orders);
  switch (kind) {
    case 'election':
      return election(locks);
    case 'ticket':
      return passingOn(locks);
    case 'scope':
      return (id, work) => locks.scope(() => orders.process(id, work));
    case 'two-levels':
      return (id, work) =>
        orders.process(`${id}-${process.pid}-${customers++}`, () => orders.process(id, work));
    default:
      return (id, work) => orders.process(id, work);
  }
}

export async function close(): Promise<void> {
  await app?.close();
}

/** A cycle is to take the lock, transfer it, adopt it and release it. */
function passingOn(locks: LockService): Locked {
  return async (id, work) => {
    const ticket = await locks.withLock(keyOf(id), (lock) => lock.transfer({ ttl: TTL }));
    const lock = await locks.adopt(ticket);
    await work();
    await lock.release();
  };
}

/** Elections have no decorator. A cycle is to campaign, lead and step down. */
function election(locks: LockService): Locked {
  return async (id, work) => {
    let campaign!: Leadership;
    await new Promise((led) => (campaign = locks.elect(keyOf(id), () => work().then(led))));
    await campaign.stop();
  };
}
