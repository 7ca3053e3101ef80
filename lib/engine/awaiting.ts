/**
 * Whether anyone waits for the result of a nested call. The context cannot tell, since background
 * work inherits it too, but the call's promise can.
 */
export class Awaiting {
  private isAwaited = false;
  private listeners: Set<() => void> | undefined;

  /** The promise to give the caller in place of `result`. */
  track<T>(result: Promise<T>): Promise<T> {
    return TrackedPromise.following(result, this);
  }

  /** Whether the result is awaited. If it is not, `listener` is called once it is. */
  check(listener: () => void): boolean {
    if (!this.isAwaited) (this.listeners ??= new Set()).add(listener);
    return this.isAwaited;
  }

  begin(): void {
    if (this.isAwaited) return;
    this.isAwaited = true;
    this.listeners?.forEach((listener) => listener());
  }
}

/** `await` calls `then` on a subclass, which it does not on a plain promise. */
class TrackedPromise<T> extends Promise<T> {
  /** Absent on one that other code has made through `constructor`. */
  #awaiting: Awaiting | undefined;

  static following<T>(source: Promise<T>, awaiting: Awaiting | undefined): Promise<T> {
    const tracked = new TrackedPromise<T>((resolve, reject) => void source.then(resolve, reject));
    tracked.#awaiting = awaiting;
    return tracked;
  }

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  override then<Value = T, Fallback = never>(
    onValue?: ((value: T) => Value | PromiseLike<Value>) | null,
    onError?: ((reason: unknown) => Fallback | PromiseLike<Fallback>) | null,
  ): Promise<Value | Fallback> {
    const next = super.then(onValue, onError);
    // What waits for a promise takes both outcomes. One handler alone is as usual in background
    // work, so it counts only if its own result is awaited.
    if (!onValue || !onError) return TrackedPromise.following(next, this.#awaiting);
    this.#awaiting?.begin();
    return next;
  }

  override finally(onEnd?: (() => void) | null): Promise<T> {
    return TrackedPromise.following(super.then().finally(onEnd), this.#awaiting);
  }
}
