import { type ChildProcess, spawn } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/**
 * Runs a shell script once this process is gone, unless cancelled first. The shell waits on a
 * pipe that only we hold, so this works after a SIGKILL too, when no exit handler would.
 */
function afterOurDeath(script: string, ...args: string[]): () => void {
  const shell = spawn('sh', ['-c', `read _; ${script}`, 'sh', ...args], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  shell.unref();
  (shell.stdin as Socket).unref();
  return () => shell.kill('SIGKILL');
}

/** Makes sure that `child` does not outlive this process, even if it is frozen by then. */
export function tieToThisProcess(child: ChildProcess, signal: NodeJS.Signals = 'SIGKILL'): void {
  if (child.pid === undefined) return;
  const script = 'kill -s CONT $1 $(pgrep -P $1); kill -s $2 $1';
  child.once('exit', afterOurDeath(script, String(child.pid), signal.replace('SIG', '')));
}

export interface TempFolder {
  readonly path: string;
  remove(): void;
}

/** A folder that goes with this process at the latest. */
export function tempFolder(name: string): TempFolder {
  const path = mkdtempSync(join(tmpdir(), `lock-${name}-`));
  const cancel = afterOurDeath('sleep 1; rm -rf "$1"', path);
  return {
    path,
    remove() {
      rmSync(path, { recursive: true, force: true, maxRetries: 3 });
      cancel();
    },
  };
}
