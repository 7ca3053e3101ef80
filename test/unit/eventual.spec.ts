import { Eventual } from '../../lib/stores/eventual.js';

const listened = (eventual) =>
  new Promise((resolve, reject) => Eventual.listen(eventual, { resolve, reject }));

describe.each([
  ['awaited', (eventual) => eventual.then((value) => value)],
  ['listened to', listened],
  ['made native', (eventual) => Eventual.native(eventual)],
  ['listened to twice', (eventual) => (listened(eventual).catch(() => {}), listened(eventual))],
  ['awaited, then listened to', (eventual) => (eventual.catch(() => {}), listened(eventual))],
])('an Eventual that is %s', (_, consume) => {
  describe.each(['before', 'after'])('%s it settles', (when) => {
    it.each([
      ['a value', (eventual) => eventual.resolve(1), { value: 1 }],
      ['an error', (eventual) => eventual.reject(2), { reason: 2 }],
      ['a promised value', (eventual) => eventual.resolve(Promise.resolve(3)), { value: 3 }],
      ['a promised error', (eventual) => eventual.resolve(Promise.reject(4)), { reason: 4 }],
    ])('gives %s', async (_, settle, outcome) => {
      const eventual = new Eventual();
      const early = when === 'before' && consume(eventual);
      settle(eventual);
      expect(await Promise.allSettled([early || consume(eventual)])).toMatchObject([outcome]);
    });
  });
});
