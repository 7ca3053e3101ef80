// Builds both module formats: either one alone breaks some users' jest set-ups.
import './embed-lua.js';
import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const tsc = fileURLToPath(import.meta.resolve('typescript/bin/tsc'));

function compile(outDir, ...flags) {
  rmSync(outDir, { recursive: true, force: true });
  execFileSync(process.execPath, [tsc, '-p', 'tsconfig.build.json', '--outDir', outDir, ...flags], {
    stdio: 'inherit',
  });
}

compile('dist/esm');
compile('dist/cjs', '--module', 'commonjs', '--moduleResolution', 'bundler', '--noCheck');
writeFileSync(
  'dist/cjs/core/location.js',
  "exports.moduleUrl = require('node:url').pathToFileURL(__filename).href;\n",
);
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
