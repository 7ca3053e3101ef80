import { SlotMap } from '../../lib/core/slot-map.js';

it('keeps members findable and numbers unique while it grows, churns and shrinks', () => {
  const map = new SlotMap();
  const model = new Map();
  const retired = [];
  for (let step = 0; step < 30_000; step++) {
    const id = map.add(step);
    model.set(id, step);
    if (step % 7 === 0) continue;
    map.delete(id);
    model.delete(id);
    retired.push(id);
  }
  retired.forEach((id) => map.delete(id));
  expect(new Set([...retired, ...model.keys()]).size).toBe(30_000);
  expect(retired.filter((id) => map.get(id) !== undefined)).toEqual([]);
  expect([...model.keys()].map((id) => map.get(id))).toEqual([...model.values()]);
  expect(map.all()).toEqual([...model.values()]);

  model.forEach((_, id) => map.delete(id));
  expect([map.size, map.all()]).toEqual([0, []]);
  expect(map.add('next')).toBeGreaterThan(retired.at(-1));
});
