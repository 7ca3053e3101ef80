import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import typescript from 'typescript-eslint';
import { oneWayImports } from './scripts/lint-imports.js';

export default defineConfig(
  globalIgnores(['**/dist', '**/*.generated.ts', 'coverage']),
  js.configs.recommended,
  typescript.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ['{lib,sample-app,chaos}/**/*.ts'],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      // Other people's errors and abort reasons are passed on untouched, whatever their type.
      '@typescript-eslint/prefer-promise-reject-errors': 'off',
    },
  },
  {
    files: ['lib/**/*.ts'],
    plugins: { project: { rules: { 'one-way-imports': oneWayImports } } },
    rules: { 'project/one-way-imports': 'error' },
  },
  {
    files: ['lib/engine/**/*.ts'],
    ignores: ['lib/engine/thread/**'],
    rules: {
      // Time comes from the injected clock, so that the simulator can replay a run.
      'no-restricted-globals': [
        'error',
        'performance',
        'Date',
        'setTimeout',
        'setInterval',
        'setImmediate',
      ],
    },
  },
  {
    files: ['test/**'],
    languageOptions: { globals: globals.jest },
    rules: {
      '@typescript-eslint/no-explicit-any': 'off',
      // Key templates read parameters that the method's body does not.
      '@typescript-eslint/no-unused-vars': ['error', { args: 'none' }],
    },
  },
);
