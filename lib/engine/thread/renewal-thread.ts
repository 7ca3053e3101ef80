import { fileURLToPath } from 'node:url';
import { Worker } from 'node:worker_threads';
import type { Claim, LockStore, StoreRecipe } from '../../contract/store.js';
import { Deferred } from '../../core/deferred.js';
import { LockUsageError } from '../../core/errors.js';
import { moduleUrl } from '../../core/location.js';
import type { Call } from '../call.js';
import { detach } from '../detach.js';
import type { LockEvents } from '../events.js';
import type { StandbyRenewer } from '../lease/standby.js';
import { sanitize } from '../transport/store-session.js';
import type { StoreSession } from '../transport/store-session.js';
import type { Command, CredentialsRequest, Opened, Report } from './protocol.js';
import { ThreadStandby } from './thread-standby.js';

const BUNDLE_REMEDY =
  'In a bundled app, mark nestjs-distributed-lock and its driver as external, so that their files stay on disk';
const OPTIONS_REMEDY =
  'A function in the settings of a client or pool cannot go to a thread, so give the store a URL; a second store under "stores" will do';

/** An app's worker thread for `renew: 'thread'`. It starts with the first call that needs it. */
export class RenewalThread {
  private worker: Worker | undefined;
  /** By session id: whether the worker has its own connection to that store. */
  private readonly openings = new Map<string, Deferred<void>>();
  private readonly open = new Set<string>();
  private readonly credentials = new Map<string, StoreRecipe['credentials']>();

  constructor(private readonly events: LockEvents) {}

  /** Gives nothing once the worker can reach the call's store. That time does not count as waiting. */
  prepare(call: Call, key: string): Promise<void> | undefined {
    const { session } = call;
    // An open breaker is about to refuse the call.
    if (this.open.has(session.id) || session.isBreakerOpen) return undefined;
    const startedAt = session.clock.now();
    return call.suspend((wait) => {
      this.connect(session)
        .finally(() => call.excuse(startedAt, session.clock.now()))
        .then(
          () => wait.resume(),
          (fault: Error) => wait.fail(call.storeFailed(key, fault)),
        );
    });
  }

  standbyFor(session: StoreSession, claim: Claim, token: number | undefined): StandbyRenewer {
    return new ThreadStandby(session, claim, token, this.post);
  }

  private readonly post = (command: Command): void => this.worker?.postMessage(command);

  private async connect(session: StoreSession): Promise<void> {
    const { id, timeout, store } = session;
    if (!this.openings.has(id)) {
      const { credentials, ...recipe } = portableRecipeOf(store);
      this.worker ??= attempt(() => detach(() => this.start()), BUNDLE_REMEDY);
      this.worker.ref();
      this.openings.set(id, new Deferred());
      this.credentials.set(id, credentials);
      this.post({ type: 'open', session: id, recipe, hasCredentials: !!credentials, timeout });
      // The breaker and the metrics hear only of the main thread's requests.
      session.ping().catch(() => undefined);
      session.onClosed = () => {
        this.open.delete(id);
        this.post({ type: 'close', session: id });
      };
    }
    return this.openings.get(id)!.promise;
  }

  private start(): Worker {
    const root = new URL('..', moduleUrl);
    // The app's own flags, such as one that preloads a tracer, are not for this thread.
    const options = { workerData: fileURLToPath(root), execArgv: [], name: 'lock renewal' };
    const worker = new Worker(fileURLToPath(new URL('engine/thread/worker.js', root)), options);
    worker.on('message', (report: Report) => {
      if (report.type === 'opened') this.onOpened(report);
      else void this.sendCredentials(report);
    });
    worker.on('error', (error) => this.onFailure(error));
    worker.on('exit', () => this.worker === worker && this.onFailure(new Error('it has exited')));
    return worker;
  }

  private onOpened({ session, failure }: Opened): void {
    const opening = this.openings.get(session)!;
    this.openings.delete(session);
    if (this.openings.size === 0) this.worker?.unref();
    if (failure?.of === 'setup') return opening.reject(refusal(failure.message, BUNDLE_REMEDY));
    if (failure) return opening.reject(new Error(failure.message));
    this.open.add(session);
    opening.resolve();
  }

  private async sendCredentials({ session, argument }: CredentialsRequest): Promise<void> {
    const type = 'credentials';
    let value;
    try {
      value = await this.credentials.get(session)!(argument);
    } catch (error) {
      return this.post({ type, session, failure: sanitize(error).message });
    }
    try {
      this.post({ type, session, value });
    } catch {
      this.post({ type, session, failure: 'its result cannot be copied to a thread' });
    }
  }

  private onFailure(error: Error): void {
    const message = "The thread of renew: 'thread' failed, so running holders renew as usual";
    if (this.open.size > 0) this.events.emit('warning', message, error);
    for (const { reject } of this.openings.values()) reject(refusal(error.message, BUNDLE_REMEDY));
    this.openings.clear();
    this.open.clear();
    this.worker = undefined;
  }
}

/** Throws the refusal if the store's recipe cannot go to a thread. */
export function portableRecipeOf(store: LockStore): StoreRecipe {
  return attempt(() => {
    const { credentials, ...recipe } = store.recipe!();
    return { ...structuredClone(recipe), credentials };
  }, OPTIONS_REMEDY);
}

/** The cause is left out where it could quote the store's options. */
function attempt<T>(step: () => T, remedy: string): T {
  try {
    return step();
  } catch (error) {
    throw refusal(error instanceof LockUsageError ? error.message : (error as Error).name, remedy);
  }
}

function refusal(cause: string, remedy: string): LockUsageError {
  return new LockUsageError(`The thread of renew: 'thread' cannot start (${cause}). ${remedy}`);
}
