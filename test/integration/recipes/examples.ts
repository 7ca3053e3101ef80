import { readFileSync } from 'node:fs';
import { transformSync } from '@swc/core';

export function codeBlocks(page: string, language: string): string[] {
  const pattern = new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``, 'g');
  return [...readFileSync(`docs/${page}`, 'utf8').matchAll(pattern)].map(([, code]) => code);
}

/** Runs a TypeScript block as a module, and gives what it exports. */
export function runExample(source: string): Record<string, any> {
  const { code } = transformSync(source, {
    jsc: {
      target: 'es2022',
      parser: { syntax: 'typescript', decorators: true },
      transform: { legacyDecorator: true, decoratorMetadata: true },
    },
    module: { type: 'commonjs' },
  });
  const exports = {};
  new Function('require', 'exports', code)(require, exports);
  return exports;
}

/** All that the TypeScript blocks of a page export. */
export const examplesOf = (page: string): Record<string, any> =>
  Object.assign({}, ...codeBlocks(page, 'ts').map(runExample));
