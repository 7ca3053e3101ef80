import { Command, CommanderError, Option } from 'commander';
import { createLockService } from '../create-lock-service.js';
import { LockUsageError } from '../core/errors.js';
import { duration } from '../core/validation.js';
import type { LockService } from '../lock.service.js';
import { storeFromUrl } from '../stores/store-from-url.js';
import { doctor, list, release, show } from './commands.js';
import { unquoteKey } from './format.js';
import { ExitCode, type Outcome } from './outcome.js';
import { print } from './terminal.js';

interface Options {
  store?: string;
  timeout: string;
  json?: boolean;
  quoted?: boolean;
  yes?: boolean;
  fix?: boolean;
}

type Action = (locks: LockService) => Promise<Outcome>;

const EPILOGUE = `
Give the URL the same options as your app's store, such as ?prefix=shop:

Exit codes:
  0  success
  1  the key is not held, was not released, or doctor found an error
  2  wrong usage
  3  the store failed`;

/** Runs a command line, and resolves its exit code. */
export async function run(argv: string[]): Promise<number> {
  try {
    const { action, options } = parse(argv);
    const { success, json, lines } = await withStore(options, action);
    print(process.stdout, options.json ? [JSON.stringify(json)] : lines);
    return success ? ExitCode.success : ExitCode.negative;
  } catch (error) {
    // Commander has already printed its help or its complaint.
    if (error instanceof CommanderError) return error.exitCode && ExitCode.usage;
    print(process.stderr, [`error: ${(error as Error).message}`]);
    return error instanceof LockUsageError ? ExitCode.usage : ExitCode.store;
  }
}

function parse(argv: string[]): { action: Action; options: Options } {
  let chosen!: { action: Action; options: Options };
  const program = new Command('nestjs-distributed-lock')
    .description('Inspect and repair the locks in a store.')
    .addOption(new Option('--store <url>', 'such as redis://localhost:6379').env('LOCK_STORE_URL'))
    .option('--timeout <duration>', 'the longest wait for each answer of the store', '5s')
    .option('--json', 'print the result as JSON')
    .addHelpText('afterAll', EPILOGUE)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: printUsageError })
    .exitOverride();

  const command = (
    usage: string,
    description: string,
    perform: (locks: LockService, argument: string, options: Options) => Promise<Outcome>,
  ) => {
    const subcommand = program.command(usage).description(description);
    if (subcommand.registeredArguments.length > 0) {
      subcommand.option(
        '--quoted',
        'read the argument as a JSON string, as "list" prints odd keys',
      );
    }
    return subcommand.action(() => {
      const options = subcommand.optsWithGlobals<Options>();
      const [typed = ''] = subcommand.args;
      const argument = options.quoted ? unquoteKey(typed) : typed;
      chosen = { action: (locks) => perform(locks, argument, options), options };
    });
  };

  command('list [prefix]', 'list the held locks', list);
  command('show <key>', 'show the holders and waiters of a key', show);
  command('release <key>', 'take a key from its holders', (locks, key, { yes }) =>
    release(locks, key, yes),
  ).option('-y, --yes', 'do not ask first');
  command('doctor', "check the store's set-up", (locks, _, { fix }) => doctor(locks, fix)).option(
    '--fix',
    'apply the remedies that can be applied, such as creating missing tables',
  );

  program.parse(argv);
  return chosen;
}

/** A misplaced argument may hold a password, so only its name, or a plain word, is repeated. */
function printUsageError(message: string): void {
  const rejected = /(unknown (?:option|command) ')(--[\w-]*|-.|[a-z]+(?=')|).*'/s;
  print(process.stderr, message.replace(rejected, "$1$2'").replace(" ''", '').trim().split('\n'));
}

async function withStore({ store: url, timeout }: Options, action: Action): Promise<Outcome> {
  if (!url) throw new LockUsageError('Name the store with --store <url> or LOCK_STORE_URL');
  const storeTimeout = duration('--timeout', timeout, { min: 1 });
  const store = await storeFromUrl(url);
  if (store.kind === 'memory') {
    throw new LockUsageError('Locks in memory can be seen only inside their own process');
  }
  const locks = createLockService({ store, storeTimeout, breaker: false, logger: false });
  try {
    return await action(locks);
  } finally {
    await locks.close();
  }
}
