import { bundle } from './bundle.js';
import { Child } from './child.js';
import type { Command, Report } from './released-app.js';
import { until } from './until.js';

/** Gives a function that starts a process of release 0.1.0: on Redis, or with a list on Redlock. */
export function useReleasedApps() {
  const children: Child<Command, Report>[] = [];
  let program: string;
  beforeAll(async () => {
    program = await bundle('test/support/released-app.ts', { released: true });
  }, 120_000);
  afterEach(() => Promise.all(children.splice(0).map((child) => child.stop())));

  return async (servers: string | string[]) => {
    const reports = new Map<number, Report>();
    const child = new Child<Command, Report>((report) => reports.set(report.id, report));
    children.push(child);
    await child.start(program, { servers });
    let lastId = 0;
    const ask = async (action: Command['action'], key: string, options?: object) => {
      const id = ++lastId;
      child.send({ id, action, key, options });
      const { token, error } = await until(() => reports.get(id));
      if (error) throw new Error(error);
      return token!;
    };
    return {
      kill: () => child.kill(),
      acquire: (key: string, options: object = { ttl: '10m' }) => ask('acquire', key, options),
      release: (key: string) => ask('release', key),
    };
  };
}
