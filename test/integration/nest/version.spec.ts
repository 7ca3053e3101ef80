import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

// A broken mapping would otherwise test Nest 12 twice, and pass.
it(`runs on Nest ${NEST_VERSION}`, () => {
  const manifest = join(dirname(require.resolve('@nestjs/core')), 'package.json');
  expect(parseInt(JSON.parse(readFileSync(manifest, 'utf8')).version)).toBe(NEST_VERSION);
});
