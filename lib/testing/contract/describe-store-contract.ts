import { LockUsageError } from '../../core/errors.js';
import { checkOptionNames, duration, invalid, wholeNumber } from '../../core/validation.js';
import type { Duration } from '../../core/validation.js';
import { connection } from './cases/connection.js';
import { deadlocks } from './cases/deadlocks.js';
import { details } from './cases/details.js';
import { elections } from './cases/elections.js';
import { exclusion } from './cases/exclusion.js';
import { keys } from './cases/keys.js';
import { leases } from './cases/leases.js';
import { operations } from './cases/operations.js';
import { sharedLeases } from './cases/shared-leases.js';
import { sharing } from './cases/sharing.js';
import { tickets } from './cases/tickets.js';
import { waiting } from './cases/waiting.js';
import { CaseContext } from './case-context.js';
import type { Case } from './case-context.js';
import { Fixture } from './fixture.js';
import type { StoreFactory } from './fixture.js';

/** The functions of jest or vitest. Those of other runners fit with a thin wrapper. */
export interface TestRunner {
  describe(name: string, body: () => void): unknown;
  it(name: string, body: () => Promise<void>, timeout: number): unknown;
  beforeAll(body: () => Promise<void>, timeout: number): unknown;
  afterAll(body: () => Promise<void>, timeout: number): unknown;
}

export interface StoreContractOptions {
  /** Called once for each stand-in for a process. All its stores must share their locks. */
  createStore: StoreFactory;
  /** The lease in cases that wait for one to pass. Raise it for a slow store. Default 3 s. */
  ttl?: Duration;
  /** How many cases run at once, each on keys of its own. Default 12. */
  concurrency?: number;
  /** The store lives inside its one process, so its waiters need not prove that they are alive. */
  inProcess?: boolean;
  /** Default: the global `describe`, `it`, `beforeAll` and `afterAll`. */
  runner?: TestRunner;
}

const TOPICS = {
  leases,
  waiting,
  sharing,
  tickets,
  deadlocks,
  elections,
  connection,
  exclusion,
  'shared leases': sharedLeases,
  details,
  keys,
  operations,
};
const CASE_TIMEOUT = 90_000;

/** Declares the tests that every store must pass, for all that its capabilities promise. */
export function describeStoreContract(name: string, options: StoreContractOptions): void {
  checkOptionNames('describeStoreContract', options, [
    'createStore',
    'ttl',
    'concurrency',
    'inProcess',
    'runner',
  ]);
  const { createStore, runner = globalRunner() } = options;
  if (typeof createStore !== 'function') throw invalid('createStore', 'a function', createStore);
  const ttl = duration('ttl', options.ttl ?? 3000, { min: 100 });
  const concurrency = wholeNumber('concurrency', options.concurrency ?? 12, 1);

  runner.describe(`${name} store contract`, () => {
    const fixture = new Fixture(createStore, options.inProcess ?? false);
    const outcomes = new Map<Case, Promise<void>>();
    const upcoming = Object.values(TOPICS).flatMap((cases) => Object.values(cases));

    const run = (body: Case): Promise<void> => {
      const outcome = outcomes.get(body) ?? CaseContext.run(fixture, ttl, body);
      outcomes.set(body, outcome);
      return outcome;
    };

    // Cases mostly wait, so they run ahead of the runner, which then collects their outcomes.
    const runAhead = async (): Promise<void> => {
      for (let body; (body = upcoming.shift());) await Promise.allSettled([run(body)]);
    };

    runner.beforeAll(async () => {
      await fixture.open();
      for (let worker = 1; worker < concurrency; worker++) void runAhead();
    }, CASE_TIMEOUT);

    runner.afterAll(async () => {
      upcoming.length = 0;
      await Promise.allSettled(outcomes.values());
      await fixture.close();
    }, CASE_TIMEOUT);

    for (const [topic, cases] of Object.entries(TOPICS)) {
      runner.describe(topic, () => {
        for (const [title, body] of Object.entries(cases)) {
          runner.it(title, () => run(body), CASE_TIMEOUT);
        }
      });
    }
  });
}

function globalRunner(): TestRunner {
  const globals = globalThis as Partial<TestRunner>;
  if (globals.describe && globals.it && globals.beforeAll && globals.afterAll) {
    return globals as TestRunner;
  }
  throw new LockUsageError(
    'describeStoreContract found no global describe, it, beforeAll and afterAll; pass them as "runner"',
  );
}
