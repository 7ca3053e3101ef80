import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { requirePrograms } from '../install.js';
import { freePort, HOST } from '../ports.js';
import { executable } from '../programs.js';
import { TestNode } from './node.js';
import { serverOf, type TestServer } from './server.js';

export interface PrometheusOptions {
  /** The loopback ports whose `/metrics` to scrape. */
  targets?: number[];
  /** Absolute paths. */
  ruleFiles?: string[];
  interval?: string;
}

export interface Sample {
  metric: Record<string, string>;
  value: [time: number, value: string];
}

export interface PrometheusServer extends TestServer {
  /** Evaluates PromQL now, and rejects an expression that Prometheus refuses. */
  query(expression: string): Promise<Sample[]>;
}

export async function startPrometheus(options: PrometheusOptions = {}): Promise<PrometheusServer> {
  const { targets = [], ruleFiles = [], interval = '250ms' } = options;
  await requirePrograms('prometheus');
  const port = await freePort();
  const url = `http://${HOST}:${port}`;
  const node = await TestNode.start({
    name: 'prometheus',
    port,
    configure({ folder, dataFolder }) {
      const file = join(folder, 'prometheus.yml');
      const static_configs = [{ targets: targets.map((target) => `${HOST}:${target}`) }];
      const config = {
        global: { scrape_interval: interval, evaluation_interval: interval },
        rule_files: ruleFiles,
        scrape_configs: [{ job_name: 'app', static_configs }],
      };
      writeFileSync(file, JSON.stringify(config));
      return [
        executable('prometheus'),
        `--config.file=${file}`,
        `--storage.tsdb.path=${dataFolder}`,
        `--web.listen-address=${HOST}:${port}`,
      ];
    },
    isReady: async () => (await fetch(`${url}/-/ready`)).ok,
  });

  const query = async (query: string) => {
    const response = await fetch(`${url}/api/v1/query?${new URLSearchParams({ query })}`);
    const body = (await response.json()) as { data: { result: Sample[] }; error?: string };
    if (!response.ok) throw new Error(`${body.error} in ${query}`);
    return body.data.result;
  };
  return { ...serverOf(url, [node]), query };
}

/** Runs promtool and gives its output. Rejects when it fails. */
export async function promtool(...args: string[]): Promise<string> {
  await requirePrograms('prometheus');
  const { stdout, stderr } = await promisify(execFile)(executable('promtool'), args);
  return stdout + stderr;
}
