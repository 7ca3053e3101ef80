import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Batcher } from '../../lib/stores/kit/batcher.js';

/** A batcher whose batches stay on their way until the test answers them. */
function setUp(limits) {
  const sent: number[][] = [];
  const answers: (() => void)[] = [];
  const faults: ((error: Error) => void)[] = [];
  const batcher = new Batcher<number, number>(
    (requests) =>
      new Promise((resolve, reject) => {
        sent.push(requests);
        answers.push(() => resolve(requests.map((request) => -request)));
        faults.push(reject);
      }),
    limits,
  );
  return { batcher, sent, answers, faults };
}

const nextTick = () => new Promise((resolve) => process.nextTick(resolve));

describe('a batcher', () => {
  it('keeps order within its limits, and fails only the callers of a failed batch', async () => {
    const { batcher, sent, answers, faults } = setUp({ inFlight: 2, size: 2 });
    const outcomes = Promise.allSettled([1, 2, 3, 4, 5].map((request) => batcher.add(request)));
    await nextTurn();
    expect(sent.flat()).toEqual([1, 2, 3, 4]);
    faults[0]!(new Error('down'));
    answers[1]!();
    await nextTurn();
    answers[2]!();
    expect((await outcomes).map((outcome: any) => outcome.value ?? outcome.reason.message)).toEqual(
      ['down', 'down', -3, -4, -5],
    );
  });

  it('sends the tail of a burst together, without waiting for a reply', async () => {
    const { batcher, sent } = setUp({ inFlight: 16, overlap: 2, size: 64 });
    for (const request of [1, 2, 3, 4, 5]) {
      void batcher.add(request);
      await nextTick();
    }
    await nextTurn();
    expect(sent).toEqual([[1], [2], [3, 4, 5]]);
  });

  it("sends what one batch's callers ask next before it tells the next batch's", async () => {
    const { batcher, sent, answers } = setUp({ inFlight: 4, size: 1 });
    const batchesSeen: number[] = [];
    for (const request of [1, 2]) {
      void batcher.add(request).then(() => {
        batchesSeen.push(sent.length);
        void batcher.add(request * 10);
      });
    }
    await nextTurn();
    answers.forEach((answer) => answer());
    await nextTurn();
    expect(batchesSeen).toEqual([2, 3]);
    expect(sent).toEqual([[1], [2], [10], [20]]);
  });

  it('fails only the request whose reply is an error', async () => {
    const refusal = new Error('odd');
    const batcher = new Batcher<number, number>(
      async (requests) => requests.map((request) => (request % 2 ? refusal : request)),
      { inFlight: 1, size: 2 },
    );
    expect(await Promise.allSettled([batcher.add(1), batcher.add(2)])).toEqual([
      { status: 'rejected', reason: refusal },
      { status: 'fulfilled', value: 2 },
    ]);
  });

  it("sends and answers a batch outside its callers' async contexts", async () => {
    const callers = new AsyncLocalStorage<string>();
    const seen: unknown[] = [];
    const look = () => void seen.push(callers.getStore());
    const batcher = new Batcher<number, number>(async (requests) => (look(), requests), {
      inFlight: 1,
      size: 2,
    });
    callers.run('first', () => batcher.submit(1, { resolve: look, reject: look }));
    await callers.run('second', () => batcher.add(2).then(look));
    expect(seen).toEqual([undefined, undefined, 'second']);
  });
});
