// An ESLint rule: within lib/, imports point down the layers and form no cycle. Type imports count.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import typescript from 'typescript';

const LIB = resolve(import.meta.dirname, '../lib');

/** From the top. A file may import its own part and those on later rows, but none beside it. */
const LAYERS = [
  ['cli/', 'testing/'],
  ['index.ts'],
  ['nest/'],
  ['create-lock-service.ts'],
  ['observe/'],
  ['lock.service.ts'],
  ['stores/store-from-url.ts'],
  [
    'engine/',
    'stores/memory/',
    'stores/redis/',
    'stores/redlock/',
    'stores/sql/',
    'stores/zookeeper/',
  ],
  ['stores/redis-client/'],
  ['stores/kit/'],
  ['contract/'],
  ['core/'],
];

/** A driver is optional for users, so only its own part may load it. */
const DRIVERS = {
  ioredis: 'stores/redis-client/',
  redlock: 'stores/redlock/',
  pg: 'stores/sql/',
  mysql2: 'stores/sql/',
  'node-zookeeper-client': 'stores/zookeeper/',
};

function placeOf(file) {
  const path = relative(LIB, file);
  const layer = LAYERS.findIndex((parts) => parts.some((part) => path.startsWith(part)));
  return { layer, part: LAYERS[layer]?.find((part) => path.startsWith(part)) };
}

const importsIn = (text) => typescript.preProcessFile(text, true, true).importedFiles;
const targetOf = (file, name) => resolve(dirname(file), name.replace(/\.js$/, '.ts'));
const graph = new Map();

function dependenciesOf(file) {
  if (!graph.has(file)) {
    const names = existsSync(file) ? importsIn(readFileSync(file, 'utf8')) : [];
    const local = names.filter(({ fileName }) => fileName.startsWith('.'));
    graph.set(
      file,
      local.map(({ fileName }) => targetOf(file, fileName)),
    );
  }
  return graph.get(file);
}

function leadsTo(start, goal) {
  const reached = new Set([start]);
  for (const file of reached) dependenciesOf(file).forEach((next) => reached.add(next));
  return reached.has(goal);
}

function problemOf(file, name) {
  const from = placeOf(file);
  if (!from.part) return 'This file is in none of the layers of scripts/lint-imports.js';
  if (!name.startsWith('.')) {
    const home = DRIVERS[name.split('/')[0]];
    return home && home !== from.part ? `Only ${home} may import ${name}` : undefined;
  }
  const target = targetOf(file, name);
  const to = placeOf(target);
  const isAllowed = to.part === from.part || to.layer > from.layer;
  if (!isAllowed || (from.part === 'engine/' && to.part.startsWith('stores/'))) {
    return `${from.part} must not import ${to.part}`;
  }
  return leadsTo(target, file) ? 'This import closes a cycle' : undefined;
}

export const oneWayImports = {
  meta: { type: 'problem' },
  create: (context) => ({
    Program() {
      const { filename, sourceCode } = context;
      for (const { fileName, pos } of importsIn(sourceCode.text)) {
        const message = problemOf(filename, fileName);
        if (message) context.report({ loc: sourceCode.getLocFromIndex(pos), message });
      }
    },
  }),
};
