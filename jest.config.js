import './scripts/embed-lua.js';
import { readFileSync } from 'node:fs';

const readJson = (file) => JSON.parse(readFileSync(file, 'utf8'));

const { paths } = readJson('tsconfig.json').compilerOptions;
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
  globals: { NEST_VERSION: 12 },
  testMatch: ['**/*.spec.ts'],
  transform: { '\\.[jt]s$': ['@swc/jest', swc] },
  // Nest 12 ships only ES modules, which jest cannot load on Node 20.
  transformIgnorePatterns: [
    '/node_modules/(?!@nestjs/|@fastify/middie/|path-to-regexp/|p-limit/|yocto-queue/|p-queue/|p-timeout/|light-my-request/|cookie/)',
  ],
  moduleNameMapper: { ...Object.fromEntries(entryPoints), '^(\\.{1,2}/.*)\\.js$': ['$1.js', '$1'] },
});

// The tests of lib/nest run a second time, with Nest's packages taken from test/nest11.
const nest11Packages = Object.keys(readJson('test/nest11/package.json').dependencies);
const nest11 = {
  ...project('nest11'),
  roots: ['<rootDir>/test/unit/nest', '<rootDir>/test/integration/nest'],
  globals: { NEST_VERSION: 11 },
  globalSetup: '<rootDir>/test/nest11/install.cjs',
};
nest11.moduleNameMapper[`^(${nest11Packages.join('|')})(/.*)?$`] =
  '<rootDir>/test/nest11/node_modules/$1$2';
nest11.transformIgnorePatterns.push('/nest11/node_modules/');

export default {
  projects: [
    project('unit'),
    { ...project('integration'), globalSetup: '<rootDir>/test/support/global-setup.cjs' },
    nest11,
  ],
  testTimeout: 60_000,
  // The tests mostly wait for servers, so they run wider than the cores.
  maxWorkers: 3,
  // Each file leaves garbage behind, and collecting a large heap stalls a worker past short leases.
  workerIdleMemoryLimit: '300MB',
};
