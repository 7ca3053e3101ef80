import { existsSync, readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';

/** Holds what the system's package manager does not have. It outlives `npm ci`. */
export const CACHE = join(
  process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'),
  'nestjs-distributed-lock',
);

/** A folder of programs to test in place of the installed ones, as `npm run test:matrix` does. */
export const PREFERRED_PROGRAMS = process.env.TEST_PROGRAMS;

export interface Program {
  /** An executable or a jar whose presence shows that the program is installed. */
  file: string;
  apt: string;
  /** The system service that the apt package starts. */
  service?: string;
  brew?: string;
  /** Where apt and Homebrew have no package: a conda-forge package, or Maven artifacts. */
  conda?: string;
  maven?: string[];
}

const daemon = (file: string, apt: string, brew: string, service = apt): Program => ({
  file,
  apt,
  brew,
  service,
});

export const PROGRAMS = {
  pgrep: { file: 'pgrep', apt: 'procps' },
  openssl: { file: 'openssl', apt: 'openssl', brew: 'openssl' },
  redis: daemon('redis-server', 'redis-server', 'redis'),
  valkey: { ...daemon('valkey-server', 'valkey-server', 'valkey'), conda: 'valkey-server' },
  postgres: daemon('initdb', 'postgresql', 'postgresql@17'),
  pgbouncer: daemon('pgbouncer', 'pgbouncer', 'pgbouncer'),
  mysql: daemon('mariadbd', 'mariadb-server', 'mariadb', 'mariadb'),
  prometheus: daemon('prometheus', 'prometheus', 'prometheus'),
  java: { file: 'javac', apt: 'default-jdk-headless', brew: 'openjdk' },
  zookeeper: { file: 'zookeeper-jute', apt: 'libzookeeper-java', brew: 'zookeeper' },
  curator: {
    file: 'curator-recipes',
    apt: 'libcurator-recipes-java',
    maven: [
      ...['client', 'framework', 'recipes'].map((jar) => `org.apache.curator:curator-${jar}:5.4.0`),
      'com.google.guava:guava:31.1-jre',
    ],
  },
} satisfies Record<string, Program>;

export type ProgramName = keyof typeof PROGRAMS;

const entries = (folder: string) =>
  existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];

const brewFolders = (...subfolders: string[]) =>
  Object.values<Program>(PROGRAMS).flatMap(({ brew }) =>
    ['/opt/homebrew', '/usr/local', '/home/linuxbrew/.linuxbrew'].flatMap((root) =>
      brew ? subfolders.map((subfolder) => join(root, 'opt', brew, subfolder)) : [],
    ),
  );

/** Also looks where packages put the server programs that are not on a user's PATH. */
export function findExecutable(name: string): string | undefined {
  const folders = [
    ...(PREFERRED_PROGRAMS ? [PREFERRED_PROGRAMS] : []),
    ...brewFolders('bin'),
    ...(process.env.PATH ?? '').split(delimiter),
    '/usr/sbin',
    ...[...entries('/usr/lib/postgresql').reverse(), ...entries(CACHE)].map((at) => `${at}/bin`),
  ];
  return folders.map((folder) => join(folder, name)).find((path) => existsSync(path));
}

/** Finds `name.jar` or `name-1.2.3.jar`. */
export function findJar(name: string): string | undefined {
  const pattern = new RegExp(`/${name}(-\\d[^/]*)?\\.jar$`);
  return ['/usr/share/java', ...brewFolders('libexec'), join(CACHE, 'java')]
    .flatMap(entries)
    .find((path) => pattern.test(path));
}

export function executable(name: string): string {
  const path = findExecutable(name);
  if (!path) throw new Error(`${name} is missing; \`npm run test:install\` installs it`);
  return path;
}

export const isInstalled = ({ file }: Program): boolean =>
  Boolean(findExecutable(file) ?? findJar(file));

/** The jars among `names` that exist: packagings differ in what they bundle. */
export const classpath = (...names: string[]): string =>
  names.flatMap((name) => findJar(name) ?? []).join(delimiter);
