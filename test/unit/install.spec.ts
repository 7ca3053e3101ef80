import { spawnSync } from 'node:child_process';
import { requirePrograms } from '../support/install.js';
import { CACHE, findExecutable, isInstalled } from '../support/programs.js';

jest.mock('node:child_process');
jest.mock('../support/programs.js', () => ({
  ...jest.requireActual('../support/programs.js'),
  findExecutable: jest.fn(),
  isInstalled: jest.fn(),
}));

/** A Debian 12 that lacks one program. Gives the commands that changed it. */
function machine({ lacks, uid = 0, tools = ['apt-get', 'sudo'] }) {
  const commands = [];
  jest.spyOn(process, 'getuid').mockReturnValue(uid);
  findExecutable.mockImplementation((name) => tools.find((tool) => tool === name));
  isInstalled.mockImplementation(
    ({ file }) => file !== lacks || commands.some((line) => /install|create/.test(line)),
  );
  spawnSync.mockImplementation((file, args) => {
    if (file === 'apt-cache') return { status: args.includes('valkey-server') ? 100 : 0 };
    if (file === 'sudo' || (file === 'micromamba' && !tools.includes(file))) return { status: 1 };
    commands.push([file, ...args].join(' '));
    return { status: 0 };
  });
  return commands;
}

describe('installing server programs', () => {
  const { isTTY } = process.stdin;
  beforeAll(() => {
    process.stdin.isTTY = false;
    jest.spyOn(console, 'error').mockImplementation(() => {});
  });
  afterAll(() => {
    process.stdin.isTTY = isTTY;
    jest.restoreAllMocks();
  });

  it('updates first, installs only what is missing, and leaves no service on', async () => {
    const commands = machine({ lacks: 'mariadbd' });
    await requirePrograms('redis', 'mysql');
    expect(commands).toEqual([
      'apt-get update',
      expect.stringMatching(/apt-get install -y --no-install-recommends mariadb-server$/),
      'invoke-rc.d mariadb stop',
      'update-rc.d mariadb disable',
    ]);
  });

  it('fails with the command when it has no rights', async () => {
    machine({ lacks: 'redis-server', uid: 1000 });
    await expect(requirePrograms('redis')).rejects.toThrow(
      /sudo apt-get update &&\n {2}sudo .*apt-get install .* redis-server/,
    );
  });

  it('takes Valkey from conda-forge alone, or fails with that command', async () => {
    const source = '--override-channels -c conda-forge valkey-server';
    const commands = machine({ lacks: 'valkey-server', tools: ['apt-get', 'micromamba'] });
    await requirePrograms('valkey');
    expect(commands).toEqual([`micromamba create -y -q -p ${CACHE}/valkey-server ${source}`]);

    machine({ lacks: 'valkey-server' });
    await expect(requirePrograms('valkey')).rejects.toThrow(
      new RegExp(`Install micromamba, then run:\n {2}micromamba create .* ${source}`),
    );
  });
});
