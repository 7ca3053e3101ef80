import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { tieToThisProcess } from '../../support/cleanup.js';
import { requirePrograms } from '../../support/install.js';
import { executable } from '../../support/programs.js';
import { curatorClasspath } from '../../support/servers/zookeeper.js';

const DRIVER = 'test/integration/zookeeper/CuratorDriver.java';

/** The real Curator, in a JVM of its own. */
export async function startCurator(connectString: string) {
  await requirePrograms('java', 'curator');
  const args = ['-XX:TieredStopAtLevel=1', '-cp', curatorClasspath(), DRIVER, connectString];
  const java = spawn(executable('java'), args);
  tieToThisProcess(java);
  const exited = once(java, 'close');
  let stderr = '';
  java.stderr.on('data', (chunk) => (stderr += chunk));
  const lines = createInterface(java.stdout)[Symbol.asyncIterator]();

  async function reply(): Promise<string> {
    const { value, done } = await lines.next();
    if (!done) return value;
    await exited;
    throw new Error(`Curator ended:\n${stderr}`);
  }
  async function send(...words: (string | number)[]): Promise<boolean> {
    java.stdin.write(`${words.join(' ')}\n`);
    return (await reply()) === 'true';
  }

  await reply();
  return {
    lock: (kind: string, path: string) => ({
      acquire: (wait = 0) => send('acquire', kind, path, wait),
      release: () => send('release', kind, path),
      count: (file: string, times: number) => send('count', kind, path, file, times),
    }),
    async stop() {
      java.kill('SIGKILL');
      await exited;
    },
  };
}
