import { StoredState } from '../../../lib/stores/kit/cas/stored-state.js';

describe("a key's stored state", () => {
  const NOW = 1_700_000_000_000_000;
  const a = { session: 'aaaaaaaaaaaa', host: 'web-1', pid: 1 };
  const b = { session: 'bbbbbbbbbbbb', host: 'wéb-2', pid: 2 };
  const claim = (id: number, fields = {}) => {
    const plain = { key: 'k', mode: 'write', permits: 1, ttl: 30_000, holdAtLeast: 0 } as const;
    return { id, queue: true, tokenSpan: 1, ...plain, ...fields };
  };
  const at = (ms: number, previous?: StoredState) => {
    const moment = { now: NOW + ms * 1000, floor: 0, graceUntil: 0, mostHolders: Infinity };
    return new StoredState(previous?.encode(), { ...moment, isPresent: () => true });
  };

  function heldAndAwaited() {
    const held = at(0);
    held.acquire(a, claim(1, { tokenSpan: 10 }), 'aaaaaaaaaaaa1');
    const awaited = at(1, held);
    awaited.acquire(b, claim(2, { mode: 'read' }));
    awaited.aliveUntil.set(b.session, NOW + 2e6);
    return awaited;
  }

  it('is in format 1', () => {
    expect(JSON.parse(heldAndAwaited().encode())).toEqual([
      NOW + 9,
      [
        ['aaaaaaaaaaaa', 'web-1', 1, 0],
        ['bbbbbbbbbbbb', 'w%C3%A9b-2', 2, NOW + 2e6],
      ],
      [[0, 1, 1, NOW, NOW, NOW + 30e6, 'aaaaaaaaaaaa1']],
      [[1, 2, 0, NOW + 1000, 30e6, 1]],
    ]);
  });

  it('keeps notes, annotations, weights and tickets in ASCII', () => {
    const [note, ticket] = ['"Zoë" \0 🔒 %41', 'f'.repeat(32)];
    const state = at(0);
    state.acquire(a, claim(1, { permits: 5, weight: 2, note }));
    state.acquire(a, claim(2, { permits: 5 }));
    state.annotate(a, 1, note);
    state.transfer(a, 2, ticket, 1000);
    expect(state.encode()).toMatch(/^[ -~]+$/);
    expect(at(0, state).describe()).toEqual(state.describe());
    expect(at(0, state).adopt(b, claim(3, { permits: 5 }), ticket)).toBeDefined();
    expect(state.describe().holders[0]).toMatchObject({ note, annotation: note, weight: 2 });
  });

  it('keeps tokens growing, and the record alive past them, when the clock is set back', () => {
    const released = at(-60_000, heldAndAwaited());
    released.release(a, 1, 0);
    expect(released.admit()).toMatchObject([{ token: NOW + 10 }]);
    expect(released.expiresAt).toBeGreaterThanOrEqual(NOW + 10);
  });

  it('needs no write for a refusal, or for a waiter that asks again', () => {
    const state = at(100, heldAndAwaited());
    expect(state.acquire(b, claim(3, { queue: false }))).toMatchObject({ status: 'taken' });
    expect(state.acquire(b, claim(2))).toMatchObject({ status: 'taken', joined: false });
    expect(state.changed).toBe(false);
  });
});
