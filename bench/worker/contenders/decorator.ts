import { Injectable, type INestApplicationContext } from '@nestjs/common';
import { DistributedLock, LockService } from 'nestjs-distributed-lock';
import { PERMITS, SHARDS, type Endpoint, type Kind } from '../../protocol.js';
import { keyOf, type Locked, type Work } from '../contender.js';
import { startOurApp } from '../our-app.js';

/** A provider for one kind only: a store that refuses a kind would stop the whole app's start. */
function providerOf(options: Partial<Parameters<typeof DistributedLock>[0]>) {
  @Injectable()
  class Orders {
    @DistributedLock({ key: 'order:{id}', ...options })
    async process(id: string, work: Work, customer: number): Promise<number> {
      await work();
      return customer;
    }
  }
  return Orders;
}

const OPTIONS = {
  mutex: {},
  read: { mode: 'read' },
  semaphore: { permits: PERMITS },
  'three-key': { key: ['order:{id}', 'stock:{id}', 'user:{id}'] },
  sharded: { shards: SHARDS, shardBy: '{customer}' },
  unfair: { fair: false },
  'hold-at-least': { holdAtLeast: 100 },
  election: {},
} as const;

let app: INestApplicationContext | undefined;

export async function open(endpoint: Endpoint, kind: Kind): Promise<Locked> {
  const Orders = providerOf(OPTIONS[kind]);
  app = await startOurApp(endpoint, [Orders]);
  if (kind === 'election') return election(app.get(LockService));
  const orders = app.get(Orders);
  let customer = 0;
  return (id, work) => orders.process(id, work, customer++);
}

export async function close(): Promise<void> {
  await app?.close();
}

/** Elections have no decorator. A cycle is to campaign, lead and step down. */
function election(locks: LockService): Locked {
  return (id, work) =>
    new Promise((resolve) => {
      const campaign = locks.elect(keyOf(id), async () => {
        await work();
        resolve(campaign.stop());
      });
    });
}
