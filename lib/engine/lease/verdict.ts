/** Whether a key has been held so far: known at once, or once the store has answered. */
export type Verdict = boolean | Promise<boolean>;

/** Whether all were held. `Promise.all` would make two promises for each. */
export function allHeld(verdicts: readonly Verdict[]): Verdict {
  if (verdicts.length === 1) return verdicts[0]!;
  const awaited = verdicts.filter((verdict) => typeof verdict !== 'boolean');
  let wereHeld = !verdicts.includes(false);
  let open = awaited.length;
  if (open === 0) return wereHeld;
  return new Promise((resolve) => {
    const count = (held: boolean): void => {
      wereHeld &&= held;
      if (--open === 0) resolve(wereHeld);
    };
    for (const verdict of awaited) void verdict.then(count);
  });
}
