import { times } from '../../test/support/servers/server.js';
import { CONTENDERS, type ContenderName } from '../contenders.js';
import { startCurator } from './curator-process.js';
import { NodeProcess, type ContenderProcess } from './node-process.js';
import { RedisMeter } from './redis-meter.js';
import { STORES, type RunningStore, type StoreName } from './stores.js';

/** What the command line overrides. */
export interface Settings {
  contenders?: ContenderName[];
  rounds?: number;
  duration?: number;
  profile?: boolean;
}

/** One running store, and the processes that are connected to it. */
export class Stage {
  readonly meter: RedisMeter;
  readonly #store: RunningStore;
  readonly #teams = new Map<ContenderName | 'experiments', ContenderProcess[]>();

  private constructor(
    readonly name: StoreName,
    readonly settings: Settings,
    store: RunningStore,
  ) {
    this.#store = store;
    this.meter = new RedisMeter(store.redisPorts);
  }

  static async open(name: StoreName, settings: Settings): Promise<Stage> {
    return new Stage(name, settings, await STORES[name].start());
  }

  async version(): Promise<string | undefined> {
    return this.#store.version ?? this.meter.version();
  }

  has(contender: ContenderName): boolean {
    return this.#teams.has(contender);
  }

  /** The contender's processes, which are kept from row to row with their compiled code. */
  async team(contender: ContenderName, size: number): Promise<ContenderProcess[]> {
    // This release grants nothing while 0.1.0 is connected with the same prefix.
    const query = contender === 'released' ? '?prefix=last:' : '';
    const endpoint = { ...this.#store.endpoint, url: this.#store.endpoint.url + query };
    const team =
      this.#teams.get(contender) ??
      (await times(size, () =>
        contender === 'curator'
          ? startCurator(endpoint)
          : NodeProcess.start(CONTENDERS[contender].file ?? contender, endpoint),
      ));
    this.#teams.set(contender, team);
    return team;
  }

  /** New processes for an experiment. `query` carries options of the store. */
  async startOurs(count: number, query = ''): Promise<NodeProcess[]> {
    const endpoint = { url: this.#store.endpoint.url + query };
    const team = await times(count, () => NodeProcess.start('experiments', endpoint));
    this.#teams.set('experiments', team);
    return team;
  }

  async dismiss(which: (contender: string, size: number) => boolean = () => true): Promise<void> {
    for (const [contender, team] of this.#teams) {
      if (!which(contender, team.length)) continue;
      this.#teams.delete(contender);
      await Promise.all(team.map((member) => member.end()));
    }
  }

  async close(): Promise<void> {
    await this.dismiss();
    this.meter.close();
    await this.#store.stop();
  }
}
