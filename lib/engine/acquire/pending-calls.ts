import { SlotMap } from '../../core/slot-map.js';
import type { Call } from '../call.js';

/** A class, for the reason that `arrayOf` gives. */
class PendingCall {
  constructor(
    readonly call: Call,
    /** Whether a running holder made it, so that it may go on while the app closes. */
    readonly nested: boolean,
    readonly signals: readonly AbortSignal[],
  ) {}
}

interface SignalWatch {
  readonly calls: Set<Call>;
  readonly onAbort: () => void;
}

/** An app's calls that have neither their lock nor their refusal yet. */
export class PendingCalls {
  private readonly calls = new SlotMap<PendingCall>();
  /** Many calls may share one signal, which gets one listener for them all. */
  private readonly watches = new Map<AbortSignal, SignalWatch>();
  private closing = false;

  constructor(private readonly maxWaiters: number) {}

  get isEmpty(): boolean {
    return this.calls.size === 0;
  }

  get isClosing(): boolean {
    return this.closing;
  }

  /** Throws if a call that needs the store is not to wait for it. */
  checkAdmission(call: Call, nested: boolean): void {
    if (this.closing && !nested) refuse(call);
    call.throwIfInterrupted();
    const { maxWaiters } = this;
    if (this.calls.size < maxWaiters) return;
    throw call.busy(call.keys[0]!, `was refused: ${maxWaiters} calls already wait (maxWaiters)`);
  }

  /** Any of `signals` interrupts the call. Returns the id to `delete`. */
  add(call: Call, nested: boolean, signals: readonly AbortSignal[]): number {
    for (const signal of signals) {
      if (signal.aborted) call.interrupt(signal.reason);
      (this.watches.get(signal) ?? this.watch(signal)).calls.add(call);
    }
    return this.calls.add(new PendingCall(call, nested, signals));
  }

  delete(id: number): void {
    const pending = this.calls.get(id);
    if (!pending) return;
    this.calls.delete(id);
    for (const signal of pending.signals) this.unwatch(signal, pending.call);
  }

  /** Fails every waiting call and refuses new ones, except those of running holders. */
  refuseNewCalls(): void {
    this.closing = true;
    for (const { call, nested } of this.calls.all()) {
      // One that tries once, such as a cron tick, is about to get its answer anyway.
      const triesOnce = call.settings.wait === 0 && !call.settings.retry;
      if (!nested && !triesOnce) refuse(call);
    }
  }

  failAll(): void {
    for (const { call } of this.calls.all()) refuse(call);
  }

  private watch(signal: AbortSignal): SignalWatch {
    const calls = new Set<Call>();
    const onAbort = () => [...calls].forEach((call) => call.interrupt(signal.reason));
    const watch = { calls, onAbort };
    signal.addEventListener('abort', onAbort);
    this.watches.set(signal, watch);
    return watch;
  }

  private unwatch(signal: AbortSignal, call: Call): void {
    const watch = this.watches.get(signal);
    if (!watch?.calls.delete(call) || watch.calls.size > 0) return;
    signal.removeEventListener('abort', watch.onAbort);
    this.watches.delete(signal);
  }
}

function refuse(call: Call): void {
  call.interrupt(call.unavailable(call.keys[0]!, 'the app is closing'));
}
