import './scripts/embed-lua.js';
import { readFileSync } from 'node:fs';

const { paths } = JSON.parse(readFileSync('tsconfig.json', 'utf8')).compilerOptions;
const entryPoints = Object.entries(paths).map(([name, [file]]) => [
  `^${name}$`,
  `<rootDir>/${file}`,
]);

const swc = {
  jsc: {
    target: 'es2022',
    parser: { syntax: 'typescript', decorators: true },
    transform: { legacyDecorator: true, decoratorMetadata: true },
  },
  module: { type: 'commonjs' },
};

const project = (name) => ({
  displayName: name,
  roots: [`<rootDir>/test/${name}`],
  testMatch: ['**/*.spec.ts'],
  transform: { '\\.[jt]s$': ['@swc/jest', swc] },
  // Nest 12 ships only ES modules, which jest cannot load on Node 20.
  transformIgnorePatterns: ['/node_modules/(?!@nestjs/|@fastify/middie/|path-to-regexp/)'],
  moduleNameMapper: { ...Object.fromEntries(entryPoints), '^(\\.{1,2}/.*)\\.js$': ['$1.js', '$1'] },
});

export default {
  projects: [
    project('unit'),
    { ...project('integration'), globalSetup: '<rootDir>/test/support/global-setup.cjs' },
  ],
  testTimeout: 60_000,
  // The tests mostly wait for servers, so they run wider than the cores.
  maxWorkers: 3,
};
