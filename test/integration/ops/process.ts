import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { tieToThisProcess } from '../../support/cleanup.js';

/** Starts Node with only the given store in its environment, and collects what it prints. */
export function startNode(args: string[], env: Record<string, string> = {}) {
  const child = spawn(process.execPath, args, {
    env: { ...process.env, LOCK_STORE_URL: undefined, NO_COLOR: '1', ...env },
  });
  tieToThisProcess(child);
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  const ended = once(child, 'close').then(([code]) => ({ code, ...output }));
  return { child, output, ended };
}

export const startScript = (file: string, args: string[] = [], env?: Record<string, string>) =>
  startNode(['--import', 'tsx', file, ...args], env);
