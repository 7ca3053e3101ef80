import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline/promises';
import {
  CACHE,
  findExecutable,
  isInstalled,
  type Program,
  type ProgramName,
  PROGRAMS,
} from './programs.js';

type Command = string[];

const succeeds = ([file, ...args]: Command, stdio: 'ignore' | 'inherit' = 'ignore') =>
  spawnSync(file!, args, { stdio }).status === 0;

const quote = (word: string) =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;

/** Installs those of the programs that are missing, or fails with the command that would. */
export async function requirePrograms(...names: ProgramName[]): Promise<void> {
  const wanted: Program[] = [PROGRAMS.pgrep, ...names.map((name) => PROGRAMS[name])];
  const missing = () => wanted.filter((program) => !isInstalled(program));
  if (missing().length === 0) return;

  if (findExecutable('apt-get')) await installWithApt(missing());
  else if (findExecutable('brew')) await installWithBrew(missing());
  await run(missing().flatMap(installInCache));

  const files = missing().map(({ file }) => file);
  if (files.length > 0) throw new Error(`Install ${files.join(', ')} with apt or Homebrew`);
}

async function installWithApt(programs: Program[]): Promise<void> {
  const aptHas = ({ apt }: Program) => succeeds(['apt-cache', 'show', apt]);
  // A program with another source needs no root rights when apt's lists do not name it.
  if (programs.every((program) => program.conda && !aptHas(program))) return;

  const sudo = process.getuid?.() === 0 ? [] : process.stdin.isTTY ? ['sudo'] : ['sudo', '-n'];
  const update = [...sudo, 'apt-get', 'update'];
  const install = (): Command[] => {
    const packaged = programs.filter((program) => !program.conda || aptHas(program));
    const aptGet = ['env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', 'install', '-y'];
    return [
      [...aptGet, '--no-install-recommends', ...packaged.map(({ apt }) => apt)],
      // Debian starts what it installs, but the tests run their own servers.
      ...packaged.flatMap(({ service }) =>
        service
          ? [
              ['invoke-rc.d', service, 'stop'],
              ['update-rc.d', service, 'disable'],
            ]
          : [],
      ),
    ].map((command) => [...sudo, ...command]);
  };

  await confirm([update, ...install()]);
  if (!succeeds(update, 'inherit')) throw cannotInstall([update, ...install()]);
  execute(install());
}

function installWithBrew(programs: Program[]): Promise<void> {
  const formulas = programs.flatMap(({ brew }) => brew ?? []);
  return run([
    // Unlinked, because Redis and Valkey claim the same file names.
    ...(formulas.length > 0 ? [['brew', 'install', '--skip-link', ...formulas]] : []),
    ...(programs.some(({ maven }) => maven) ? [['brew', 'install', 'maven']] : []),
  ]);
}

function installInCache({ conda, maven = [] }: Program): Command[] {
  if (conda) {
    const channel = ['--override-channels', '-c', 'conda-forge'];
    return [['micromamba', 'create', '-y', '-q', '-p', join(CACHE, conda), ...channel, conda]];
  }
  const output = `-DoutputDirectory=${join(CACHE, 'java')}`;
  return maven.map((jar) => ['mvn', '-q', 'dependency:copy', `-Dartifact=${jar}`, output]);
}

async function run(commands: Command[]): Promise<void> {
  if (commands.length === 0) return;
  await confirm(commands);
  execute(commands);
}

function execute(commands: Command[]): void {
  const failed = commands.findIndex((command) => !succeeds(command, 'inherit'));
  if (failed >= 0) throw cannotInstall(commands.slice(failed));
}

async function confirm(commands: Command[]): Promise<void> {
  console.error(`Some server programs are missing. To install them:\n${script(commands)}`);
  if (!process.stdin.isTTY) return;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question('Run this now? [Y/n] ');
  terminal.close();
  if (!/^(y|yes|)$/i.test(answer.trim())) throw cannotInstall(commands);
}

function script(commands: Command[]): string {
  const lines = commands.map((command) => `  ${command.map(quote).join(' ')}`);
  return lines.join(' &&\n').replaceAll('sudo -n ', 'sudo ');
}

function cannotInstall(commands: Command[]): Error {
  const tool = commands[0]![0]!;
  const first = findExecutable(tool) ? 'Run' : `Install ${tool}, then run`;
  return new Error(`Could not install the server programs. ${first}:\n${script(commands)}`);
}
