import { randomBytes } from 'node:crypto';
import type { Redis } from 'ioredis';
import { ifAvailable, isScriptMissing, SetupError, wasTurnedAway } from '../errors.js';
import { lua } from '../lua.generated.js';
import { defineScript } from '../commands/script.js';
import { readInfo } from '../commands/server-info.js';
import type { Info } from '../commands/server-info.js';

/** One run of a server, from its start to its end. */
export interface ServerRun {
  /** The same for all processes. It changes when the server restarts or another takes its place. */
  readonly id: string;
  /** As of the handshake. Unset where INFO is denied or renamed. */
  readonly info: Info | undefined;
  /** Rejects when the id has changed under an open connection, which only a stand-in can. */
  verify(): Promise<void>;
}

/** @param key A key of the client layer's own that this server serves. */
export async function handshake(
  client: Redis,
  key: () => string | Buffer,
  scriptCommands: readonly string[],
): Promise<ServerRun> {
  // A script that is denied a command stops halfway, so rights are checked before any runs.
  const denied = await deniedCommands(client, key(), scriptCommands);
  if (denied.length > 0) throw new SetupError(describeDenial(denied));
  const info = await readInfo(client);
  checkRole(info);
  if (info?.run_id) return { id: info.run_id, info, verify: () => Promise.resolve() };

  const standIn = new StandInRunId(client, key, info?.master_replid);
  const id = await standIn.find();
  const verify = async () => {
    if (!(await standIn.isCurrent(id))) throw new Error('Redis may have restarted');
  };
  return { id, info, verify };
}

export function checkRole(info: Info | undefined): void {
  if (info?.role === 'slave') throw new Error('This Redis is a read-only replica');
  if (info?.loading === '1') throw new Error('Redis is loading its data');
}

export const describeDenial = (commands: string[]): string =>
  `The Redis user may not run ${commands.join(', ')} under the lock prefix, or the server has no such command`;

export async function deniedCommands(
  client: Redis,
  key: string | Buffer,
  commands: readonly string[],
): Promise<string[]> {
  try {
    const denied = await ifAvailable(client.eval(lua.rights, 1, key, ...commands));
    return (denied as string[] | undefined) ?? ['eval'];
  } catch (error) {
    // The key's slot is moving or the server is loading, which says nothing about rights.
    if (wasTurnedAway(error)) return [];
    throw error;
  }
}

/**
 * Replaces a hidden `run_id`. A key holds a random id, and the script cache holds a script whose
 * text has that id. The cache does not outlive a restart or a failover, even if the key does.
 */
class StandInRunId {
  /** @param replicationId Helps on servers that save their script cache, such as Dragonfly. */
  constructor(
    private readonly client: Redis,
    private readonly key: () => string | Buffer,
    private readonly replicationId = '',
  ) {}

  async find(): Promise<string> {
    const stored = (await this.client.eval(lua.run, 1, this.key())) as string;
    if (stored && (await this.isCurrent(stored))) return stored;
    const fresh = randomBytes(6).toString('hex');
    // If another process got there first, this resolves its id.
    const { source } = this.scriptFor(fresh);
    return (await this.client.eval(source, 1, this.key(), stored, fresh)) as string;
  }

  async isCurrent(id: string): Promise<boolean> {
    try {
      return (await this.client.evalsha(this.scriptFor(id).sha, 1, this.key())) === id;
    } catch (error) {
      if (isScriptMissing(error)) return false;
      throw error;
    }
  }

  private scriptFor(id: string) {
    return defineScript(`${lua.run}-- ${id} ${this.replicationId}`);
  }
}
