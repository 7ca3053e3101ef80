import { readFileSync } from 'node:fs';
import { transformSync } from '@swc/core';

export function codeBlocks(page: string, language: string): string[] {
  const pattern = new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``, 'g');
  return [...readFileSync(`docs/${page}`, 'utf8').matchAll(pattern)].map(([, code]) => code);
}

/** Runs each TypeScript block of a page as a module, and gives all that they export. */
export function examplesOf(page: string): Record<string, any> {
  const exports = {};
  for (const source of codeBlocks(page, 'ts')) {
    const { code } = transformSync(source, {
      jsc: {
        target: 'es2022',
        parser: { syntax: 'typescript', decorators: true },
        transform: { legacyDecorator: true, decoratorMetadata: true },
      },
      module: { type: 'commonjs' },
    });
    const own = {};
    new Function('require', 'exports', code)(require, own);
    Object.assign(exports, own);
  }
  return exports;
}
