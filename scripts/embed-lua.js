// Turns each folder of Lua files into a TypeScript module, so that the package reads no file at
// run time and survives bundling. `lua/queue.lua` becomes `lua.queue` in `lua.generated.ts`.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';

const folders = readdirSync('lib', { recursive: true }).filter((path) => basename(path) === 'lua');

for (const folder of folders.map((path) => join('lib', path))) {
  const sources = readdirSync(folder).map((file) => [
    basename(file, '.lua'),
    readFileSync(join(folder, file), 'utf8'),
  ]);
  const literal = JSON.stringify(Object.fromEntries(sources), null, 2);
  writeFileSync(`${folder}.generated.ts`, `export const lua = ${literal};\n`);
}
