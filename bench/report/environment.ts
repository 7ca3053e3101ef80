import { readFileSync } from 'node:fs';
import { arch, availableParallelism, cpus, totalmem, type } from 'node:os';
import { join } from 'node:path';
import { BENCH, ROOT } from '../run/build.js';

interface Manifest {
  version: string;
  dependencies: Record<string, string>;
}

const manifestIn = (...path: string[]) =>
  JSON.parse(readFileSync(join(...path, 'package.json'), 'utf8')) as Manifest;

export function hardware(): string {
  const memory = Math.round(totalmem() / 2 ** 30);
  return `${availableParallelism()} cores of ${cpus()[0]?.model}, ${memory} GiB, ${type()} ${arch()}`;
}

export function versions(): string[] {
  const shared = ['@nestjs/core', 'pg', 'mysql2'];
  return [
    `nestjs-distributed-lock ${manifestIn(ROOT).version}`,
    `Node ${process.versions.node}`,
    ...shared.map((name) => `${name} ${manifestIn(ROOT, 'node_modules', name).version}`),
    ...Object.entries(manifestIn(BENCH).dependencies).map((peer) => peer.join(' ')),
  ];
}
