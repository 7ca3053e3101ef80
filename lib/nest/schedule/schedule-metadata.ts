// The keys under which @nestjs/schedule keeps its metadata.
const CRON_OPTIONS = 'SCHEDULE_CRON_OPTIONS';
const INTERVAL_OPTIONS = 'SCHEDULE_INTERVAL_OPTIONS';
const NAME = 'SCHEDULER_NAME';

export interface Schedule {
  /** The job's name in the `SchedulerRegistry`. */
  readonly name: string;
  /** Of an `@Interval`. A `@Cron` has none. */
  readonly period?: number;
}

/** Reads a method's `@Cron` or `@Interval`. One without a name gets `name`, to be found by later. */
export function readSchedule(
  prototype: object,
  property: string | symbol,
  name: string,
): Schedule | undefined {
  const method: unknown = Reflect.get(prototype, property);
  if (typeof method !== 'function') return undefined;
  const cron = Reflect.getMetadata(CRON_OPTIONS, method) as { name?: string } | undefined;
  const interval = Reflect.getMetadata(INTERVAL_OPTIONS, method) as { timeout: number } | undefined;
  if (cron) return { name: (cron.name ||= name) };
  if (!interval) return undefined;
  const given = Reflect.getMetadata(NAME, method) as string | undefined;
  Reflect.defineMetadata(NAME, given ?? name, method);
  return { name: given ?? name, period: interval.timeout };
}
