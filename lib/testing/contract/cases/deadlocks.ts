import assert from 'node:assert/strict';
import type { LockOptions, LockService } from '../../../index.js';
import type { Cases, CaseContext } from '../case-context.js';
import { sleep, until } from '../timing.js';

type Step = [key: string, options?: Pick<LockOptions, 'mode' | 'permits'>];
type Party = [client: LockService, holds: Step, wants: Step];

/** Each party takes its first key, and its second once all have theirs. Resolves how each ends. */
function cross({ fixture }: CaseContext, parties: Party[]): Promise<string[]> {
  // Without detection a cycle ends when the waits do.
  const wait = fixture.probes[0].connection.annotate ? undefined : 200;
  let holding = 0;
  const outcomes = parties.map(([client, [first, firstOptions], [second, secondOptions]]) => {
    const nest = async () => {
      holding++;
      await until('all hold their first keys', () => holding === parties.length);
      return client.withLock(second, () => 'ran', { ...secondOptions, wait });
    };
    const reasonOf = (error: Error & { reason?: string }) => error.reason ?? error.message;
    return client.withLock(first, nest, firstOptions).catch(reasonOf);
  });
  return Promise.all(outcomes).then((ended) => ended.sort());
}

async function breaksOnce(context: CaseContext, parties: Party[]): Promise<void> {
  const outcomes = await cross(context, parties);
  if (!context.fixture.probes[0].connection.annotate)
    return assert.ok(outcomes.includes('timeout'));
  assert.deepEqual(outcomes, ['deadlock', ...parties.slice(1).map(() => 'ran')]);
}

export const deadlocks: Cases = {
  async 'refuses one call of a cycle within a process'(context) {
    const { a, key } = context;
    const [x, y] = [`${key}:x`, `${key}:y`];
    await breaksOnce(context, [
      [a, [x], [y]],
      [a, [y], [x]],
    ]);
  },

  async 'refuses one call of a cycle through three processes'(context) {
    const { a, b, c, can, key } = context;
    const [x, y, z] = [`${key}:x`, `${key}:y`, `${key}:z`];
    await breaksOnce(context, [
      [a, [x, can.readLocks ? { mode: 'read' } : {}], [y]],
      [b, [y], [z]],
      [c, [z], [x]],
    ]);
  },

  async 'refuses nobody while a holder of the semaphore can still leave'(context) {
    const { a, b, c, key, fixture, hold, lacks } = context;
    const pool: Step = [`${key}:pool`, { permits: 2 }];
    if (await lacks('semaphores', pool[1]!)) return;
    const outsider = await hold(c, ...pool);
    const crossing = cross(context, [
      [a, pool, [key]],
      [b, [key], pool],
    ]);
    const detects = fixture.probes[0].connection.annotate !== undefined;
    if (detects) {
      const shown = async () => (await c.inspect(key)).holders[0]?.waitingFor;
      assert.deepEqual(await until('the holder shows what it waits for', shown), [pool[0]]);
    }
    await sleep(1000);
    await outsider.release();
    const outcomes = await crossing;
    assert.ok(
      detects ? outcomes.join() === 'ran,ran' : outcomes.includes('timeout'),
      outcomes.join(),
    );
  },
};
