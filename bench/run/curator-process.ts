import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { requirePrograms } from '../../test/support/install.js';
import { executable } from '../../test/support/programs.js';
import { curatorClasspath } from '../../test/support/servers/zookeeper.js';
import type { Endpoint, Sample } from '../protocol.js';
import { idPrefix } from '../worker/keys.js';
import type { ContenderProcess } from './node-process.js';

const DRIVER = fileURLToPath(new URL('../curator/CuratorDriver.java', import.meta.url));

/** Runs plain locks, with no pauses. */
export async function startCurator({ url }: Endpoint): Promise<ContenderProcess> {
  await requirePrograms('java', 'curator');
  const java = spawn(executable('java'), ['-cp', curatorClasspath(), DRIVER, new URL(url).host], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const exited = once(java, 'exit');
  const lines = createInterface(java.stdout)[Symbol.asyncIterator]();

  return {
    prepare: () => Promise.resolve(true),
    async run(round) {
      const { callers, keys, hold = 0 } = round.load;
      const fields = [idPrefix(round), callers, keys, hold, Math.round(round.duration)];
      java.stdin.write(`${fields.join(' ')}\n`);
      const line = await lines.next();
      if (line.done) throw new Error('The Curator driver exited');
      const sample = JSON.parse(line.value) as Omit<Sample, 'cycles' | 'failed' | 'unfinished'>;
      // Any failure ends the driver, so an answer means that there was none.
      return { ...sample, cycles: sample.waits.length, failed: 0, unfinished: 0 };
    },
    async end() {
      java.kill('SIGKILL');
      await exited;
    },
  };
}
