import { verdictsOf } from '../../bench/report/targets.js';
import {
  countOverlaps,
  countOverlapsWith,
  handOverTime,
  summarise,
} from '../../bench/run/statistics.js';
import { runRound } from '../../bench/worker/round.js';

const hold = (from, to, key = 0) => ({ key, from, to });

const roundOn = (load) => ({ load, tuning: {}, duration: 50, namespace: 'n', processIndex: 0 });

describe('the benchmarks', () => {
  it('count holds of one key that overlap, up to what the kind allows', () => {
    expect(countOverlaps([hold(2, 3), hold(0, 2), hold(1, 3, 7)])).toBe(0);
    expect(countOverlaps([hold(0, 9), hold(1, 2), hold(3, 4)])).toBe(2);
    const fiveAtOnce = [0, 1, 2, 3, 4].map((from) => hold(from, 9));
    expect(countOverlaps(fiveAtOnce, 'semaphore')).toBe(1);
    expect(countOverlaps(fiveAtOnce, 'read')).toBe(0);
  });

  it('count the reads that overlap a write', () => {
    expect(
      countOverlapsWith([hold(2, 4)], [hold(0, 2), hold(1, 3), hold(3, 3.5), hold(4, 5)]),
    ).toBe(2);
  });

  it('catch a lock that excludes nobody, even with empty work', async () => {
    const { holds } = await runRound((id, work) => work(), roundOn({ keys: 'one', callers: 2 }));
    expect(countOverlaps(holds)).toBeGreaterThan(0);
  });

  it('keep waits that fail or never end', async () => {
    let calls = 0;
    const locked = () => (calls++ ? new Promise(() => {}) : Promise.reject(new Error('busy')));
    const sample = await runRound(locked, {
      ...roundOn({ keys: 'one', callers: 2 }),
      duration: 500,
    });
    expect(sample).toMatchObject({ cycles: 0, failed: 1, unfinished: 2 });
    expect(sample.waits.filter((wait) => wait > 1000)).toHaveLength(2);
  });

  it('time a hand-over only from one process to another', () => {
    expect(handOverTime([[hold(0, 1), hold(50, 51)], [hold(53, 54)]])).toBe(2);
  });

  it('take medians of speeds, but hide no bad round', () => {
    const rounds = [
      { throughput: 10, failed: 0, longestWait: 1 },
      { throughput: 90, failed: 3, longestWait: 400 },
      { throughput: 20, failed: 0, longestWait: 2 },
    ];
    expect(summarise(rounds)).toEqual({ throughput: 20, failed: 3, longestWait: 400 });
  });

  it('judge a target against the right rival, and never pass one that was not measured', () => {
    const speeds = { floor: 400, decorator: 300, verrou: 200, murlock: 50 };
    const standings = Object.entries(speeds).map(([contender, throughput]) => ({
      contender,
      figures: { throughput },
    }));
    const targets = ['peer', 'nest', 'redlock'].map((versus) => ({
      metric: 'throughput',
      versus,
      atLeast: 2,
    }));
    const verdicts = verdictsOf([{ id: 'row', targets }], new Map([['row', { standings }]]));
    expect(verdicts.map(({ measured, outcome }) => [measured, outcome])).toEqual([
      ['1.50×', 'missed'],
      ['6.00×', 'met'],
      ['', 'not measured'],
    ]);
  });
});
