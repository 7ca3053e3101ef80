import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../clock.js';
import type { Figures } from '../metrics.js';
import type { Stage } from '../run/stage.js';

/** Also ZooKeeper's session timeout. Far below the defaults, to keep the run short. */
export const TAKEOVER_TTL = 2000;

const TIME_TO_QUEUE = 200;

/** From SIGKILL of a holder that has just been granted the key, to the waiter's grant. */
export async function measureTakeover(stage: Stage): Promise<Figures> {
  const query = stage.name === 'zookeeper' ? `?sessionTimeout=${TAKEOVER_TTL}` : '';
  const [holder, waiter] = await stage.startOurs(2, query);
  const lock = { key: 'takeover', ttl: TAKEOVER_TTL };
  await waiter!.ask('take', { ...lock, key: 'connect' });
  await waiter!.ask('letGo');

  await holder!.ask('take', lock);
  const granted = waiter!.ask('take', lock);
  await sleep(TIME_TO_QUEUE);
  const killedAt = now();
  await holder!.end();
  return { takeover: (await granted) - killedAt };
}
