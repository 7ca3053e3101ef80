import fc from 'fast-check';
import { systemClock } from '../../../lib/core/clock.js';
import { Scheduler, task } from '../../../lib/engine/scheduler.js';

afterEach(() => jest.useRealTimers());

it('runs exactly the tasks that stand, in order and never early', () => {
  const step = fc.record({ index: fc.nat(15), delay: fc.option(fc.nat(1000)) });
  const property = fc.property(fc.array(step, { maxLength: 80, size: 'max' }), (steps) => {
    jest.useFakeTimers();
    const scheduler = new Scheduler(systemClock);
    const [standing, ran] = [new Map(), []];
    const tasks = Array.from({ length: 16 }, (_, index) =>
      task(() => ran.push({ index, at: performance.now() })),
    );
    for (const { index, delay } of steps) {
      if (delay === null) expect(scheduler.cancel(tasks[index])).toBe(standing.delete(index));
      else scheduler.set(tasks[index], standing.set(index, delay).get(index));
    }
    jest.advanceTimersByTime(1010);

    const delays = ran.map(({ index }) => standing.get(index));
    expect(delays).toEqual([...standing.values()].sort((a, b) => a - b));
    expect(ran.filter(({ at }, n) => at < delays[n] || at > delays[n] + 3)).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
