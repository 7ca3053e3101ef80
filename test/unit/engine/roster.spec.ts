import { Roster } from '../../../lib/engine/roster.js';

it('keeps members findable and numbers unique while it grows, churns and shrinks', () => {
  const roster = new Roster();
  const model = new Map();
  const retired = [];
  for (let step = 0; step < 30_000; step++) {
    const id = roster.add(step);
    model.set(id, step);
    if (step % 7 === 0) continue;
    roster.delete(id);
    model.delete(id);
    retired.push(id);
  }
  retired.forEach((id) => roster.delete(id));
  expect(new Set([...retired, ...model.keys()]).size).toBe(30_000);
  expect(retired.filter((id) => roster.get(id) !== undefined)).toEqual([]);
  expect([...model.keys()].map((id) => roster.get(id))).toEqual([...model.values()]);
  expect(roster.all()).toEqual([...model.values()]);

  model.forEach((_, id) => roster.delete(id));
  expect([roster.size, roster.all()]).toEqual([0, []]);
  expect(roster.add('next')).toBeGreaterThan(retired.at(-1));
});
