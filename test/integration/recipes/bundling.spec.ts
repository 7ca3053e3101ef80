import { readFileSync } from 'node:fs';
import { build } from 'esbuild';

it('brings no optional package into a bundle, though all are installed', async () => {
  const manifest = JSON.parse(readFileSync('package.json', 'utf8'));
  const required = Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies }).filter(
    (name) => !manifest.peerDependenciesMeta[name]?.optional,
  );
  const { metafile, warnings } = await build({
    entryPoints: ['lib/index.ts'],
    bundle: true,
    write: false,
    metafile: true,
    platform: 'node',
    format: 'esm',
    external: required,
    logLevel: 'silent',
  });
  const files = Object.keys(metafile.inputs);
  expect(files).toContain('lib/nest/integrations/microservices.ts');
  expect([files.filter((file) => !file.startsWith('lib/')), warnings]).toEqual([[], []]);
});
