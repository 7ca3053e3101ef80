import { LockService } from 'nestjs-distributed-lock';
import type { Endpoint } from '../../protocol.js';
import { keyOf, type Locked } from '../contender.js';
import { startOurApp } from '../our-app.js';

export async function open(endpoint: Endpoint): Promise<Locked> {
  const locks = (await startOurApp(endpoint)).get(LockService);
  return (id, work) => locks.withLock(keyOf(id), work);
}
