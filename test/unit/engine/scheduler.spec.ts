import fc from 'fast-check';
import { Scheduler, alarm } from '../../../lib/engine/scheduler.js';

afterEach(() => jest.useRealTimers());

it('rings exactly the alarms that stand, in order and never early', () => {
  const step = fc.record({ index: fc.nat(15), delay: fc.option(fc.nat(1000)) });
  const property = fc.property(fc.array(step, { maxLength: 80, size: 'max' }), (steps) => {
    jest.useFakeTimers();
    const scheduler = new Scheduler();
    const [standing, rung] = [new Map(), []];
    const alarms = Array.from({ length: 16 }, (_, index) =>
      alarm(() => rung.push({ index, at: performance.now() })),
    );
    for (const { index, delay } of steps) {
      if (delay === null) expect(scheduler.cancel(alarms[index])).toBe(standing.delete(index));
      else scheduler.set(alarms[index], standing.set(index, delay).get(index));
    }
    jest.advanceTimersByTime(1010);

    const delays = rung.map(({ index }) => standing.get(index));
    expect(delays).toEqual([...standing.values()].sort((a, b) => a - b));
    expect(rung.filter(({ at }, n) => at < delays[n] || at > delays[n] + 3)).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
