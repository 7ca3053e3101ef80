// Compiles every TypeScript example in the docs, and checks that their relative links lead somewhere.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import ts from 'typescript';

const docs = readdirSync('docs', { recursive: true }).map((path) => join('docs', path));
const pages = ['README.md', ...docs.filter((path) => path.endsWith('.md'))];

const examples = new Map();
const problems = [];

for (const page of pages) {
  const text = readFileSync(page, 'utf8');
  for (const { 1: code, index } of text.matchAll(/^```ts\n(.*?)^```/gms)) {
    // The padding makes line numbers in errors those of the page.
    const line = text.slice(0, index).split('\n').length;
    examples.set(resolve(`${page}.${line}.ts`), '\n'.repeat(line) + code);
  }
  for (const [link, path, anchor] of text.matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]+))?\)/g)) {
    const target = path ? join(dirname(page), path) : page;
    const found = existsSync(target) && (!anchor || anchorsOf(target).includes(anchor));
    if (!found) problems.push(`${page}: broken link ${link.slice(1)}\n`);
  }
}

function anchorsOf(page) {
  return Array.from(readFileSync(page, 'utf8').matchAll(/^#+ (.*)/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

const { config } = ts.readConfigFile('tsconfig.json', ts.sys.readFile);
const { options } = ts.parseJsonConfigFileContent(config, ts.sys, resolve('.'));
options.types = ['node', 'jest'];
const host = ts.createCompilerHost(options);
host.readFile = (path) => examples.get(path) ?? ts.sys.readFile(path);
const program = ts.createProgram([...examples.keys()], options, host);
const errors = [...examples.keys()].flatMap((path) => {
  const file = program.getSourceFile(path);
  return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)];
});
problems.push(...errors.map((error) => ts.formatDiagnostic(error, host)));

console.log(`${problems.join('')}${examples.size} examples, ${problems.length} problems`);
process.exitCode = problems.length > 0 ? 1 : 0;
