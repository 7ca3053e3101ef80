import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { connect } from 'node:net';
import { HOST } from '../../support/ports.js';
import { startRedis } from '../../support/servers/redis.js';
import { until } from '../../support/until.js';

const isRefused = (port: number) =>
  new Promise((resolve) => {
    const socket = connect(port, HOST, () => (socket.destroy(), resolve(false)));
    socket.on('error', () => resolve(true));
  });

describe('a throw-away server', () => {
  it('keeps its data through a restart, but not through a crash or a wipe', async () => {
    const redis = await startRedis();
    await redis.call('SET', 'k', 'saved');
    await redis.restart();
    await redis.call('SET', 'k', 'unsaved');
    await redis.kill();
    await redis.restart();
    expect(await redis.call('GET', 'k')).toBe('saved');
    await redis.restart({ keepData: false });
    expect(await redis.call('GET', 'k')).toBeNull();

    redis.freeze();
    await redis.stop();
    expect(await isRefused(redis.port)).toBe(true);
    expect(existsSync(redis.nodes[0].folder)).toBe(false);
  });

  it('says why it did not start', async () => {
    await expect(startRedis({ config: ['no-such-setting 1'] })).rejects.toThrow(/no-such-setting/);
  });

  it('goes with its files when its owner is killed, even while frozen', async () => {
    const script = `
      import { startRedis } from './test/support/servers/redis.ts';
      const redis = await startRedis();
      redis.freeze();
      console.log(JSON.stringify({ port: redis.port, folder: redis.nodes[0].folder }));
      process.stdin.resume();`;
    const owner = spawn(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script]);
    const { port, folder } = JSON.parse((await once(owner.stdout, 'data'))[0]);
    expect(existsSync(folder)).toBe(true);
    owner.kill('SIGKILL');
    await until(async () => (await isRefused(port)) && !existsSync(folder));
  });
});
