/** Whether a key was held to the end of a call: known at once, or once the store has answered. */
export type Verdict = boolean | Promise<boolean>;

/** Whether all were held. `Promise.all` would make two promises for each. */
export function allHeld(verdicts: readonly Verdict[]): Promise<boolean> {
  return new Promise((conclude, reject) => {
    let open = verdicts.length;
    let wereHeld = true;
    const resolve = (held: boolean): void => {
      wereHeld &&= held;
      if (--open === 0) conclude(wereHeld);
    };
    if (open === 0) conclude(true);
    for (const verdict of verdicts) {
      if (typeof verdict === 'boolean') resolve(verdict);
      else verdict.then(resolve, reject);
    }
  });
}
