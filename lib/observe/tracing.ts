import { Inject, Module } from '@nestjs/common';
import { context, SpanStatusCode, trace } from '@opentelemetry/api';
import type { Attributes, Context, Span } from '@opentelemetry/api';
import type { FailureReason, LockCall } from '../engine/events.js';
import { LockService } from '../lock.service.js';

interface Traced {
  /** The caller's context: the two spans are siblings in it. */
  readonly parent: Context;
  /** The wait span, and from the grant on the hold span. */
  span: Span;
}

const CALLERS_CHOICE: FailureReason[] = ['skipped', 'cancelled'];

/** Gives each lock of `locks` a `lock.wait` and a `lock.hold` span. Call it once for a service. */
export function traceLocks({ events }: LockService): void {
  const tracer = trace.getTracer('nestjs-distributed-lock');
  const calls = new WeakMap<LockCall, Traced>();
  const spanOf = (call: LockCall) => calls.get(call)?.span;
  const start = (name: string, call: LockCall, parent: Context) =>
    tracer.startSpan(name, { attributes: attributesOf(call) }, parent);

  events.on('attempt', (call) => {
    // A term can last for days, and would pull all of a leader's work into one trace.
    if (call.label.startsWith('elect:')) return;
    const parent = context.active();
    calls.set(call, { parent, span: start('lock.wait', call, parent) });
  });
  events.on('retry', (call, { attempt, delay }) => {
    spanOf(call)?.addEvent('retry', { 'lock.attempt': attempt, 'lock.delay_ms': delay });
  });
  events.on('failed', (call, _waited, reason) => {
    const wait = spanOf(call)?.setAttribute('lock.outcome', reason);
    if (!CALLERS_CHOICE.includes(reason)) wait?.setStatus(failure(reason));
    wait?.end();
  });
  events.on('acquired', (call) => {
    const traced = calls.get(call);
    if (!traced) return;
    traced.span.setAttribute('lock.outcome', 'acquired').end();
    traced.span = start('lock.hold', call, traced.parent);
  });
  events.on('degraded', (call) => void spanOf(call)?.setAttribute('lock.degraded', true));
  events.on('released', (call) => spanOf(call)?.end());
  events.on('lost', (call) => {
    const traced = calls.get(call);
    if (!traced) return;
    const { span: hold, parent } = traced;
    if (hold.isRecording()) hold.setStatus(failure('lost'));
    // A span of its own, because the store may reveal the loss only after the hold has ended.
    start('lock.lost', call, trace.setSpan(parent, hold)).setStatus(failure('lost')).end();
  });
  events.wrapWork((call, work) => {
    const hold = spanOf(call);
    return hold ? context.with(trace.setSpan(context.active(), hold), work) : work();
  });
}

/** The label, never the concrete keys: traces leave the process. */
function attributesOf({ label, store, mode }: LockCall): Attributes {
  return { 'lock.key': label, 'lock.store': store, 'lock.mode': mode };
}

const failure = (message: string) => ({ code: SpanStatusCode.ERROR, message });

/** Import it beside `LockModule` to trace the app's locks with OpenTelemetry. */
@Module({})
export class LockTracingModule {
  constructor(@Inject(LockService) locks: LockService) {
    traceLocks(locks);
  }
}
