import { Redis } from 'ioredis';
import { HOST } from '../../test/support/ports.js';

export interface RedisUsage {
  /** In µs. */
  cpu: number;
  /** Also those that scripts run. */
  commands: number;
  /** Reads from clients' sockets. */
  roundTrips: number;
  memory: number;
}

type SlowLogEntry = [id: number, time: number, microseconds: number, command: string[]];

/** Reads what the Redis servers themselves count, summed over all of them. */
export class RedisMeter {
  readonly #clients: Redis[];

  constructor(ports: number[]) {
    this.#clients = ports.map((port) => new Redis(port, HOST));
  }

  get isActive(): boolean {
    return this.#clients.length > 0;
  }

  async version(): Promise<string | undefined> {
    const info = await this.#clients[0]?.info('server');
    return info && `Redis ${/redis_version:(\S+)/.exec(info)![1]}`;
  }

  async pid(): Promise<number> {
    return Number(/process_id:(\d+)/.exec(await this.#clients[0]!.info('server'))![1]);
  }

  async read(): Promise<RedisUsage> {
    const infos = await Promise.all(this.#clients.map((client) => client.info()));
    const total = (field: string) =>
      infos.reduce((sum, info) => sum + Number(info.match(`\n${field}:(\\S+)`)![1]), 0);
    return {
      cpu: (total('used_cpu_sys') + total('used_cpu_user')) * 1e6,
      commands: total('total_commands_processed'),
      roundTrips: total('total_reads_processed'),
      memory: total('used_memory'),
    };
  }

  /** The growth since `before`, less the meter's own requests. */
  async since(before: RedisUsage): Promise<RedisUsage> {
    const after = await this.read();
    return {
      cpu: after.cpu - before.cpu,
      commands: after.commands - before.commands - this.#clients.length,
      roundTrips: after.roundTrips - before.roundTrips - this.#clients.length,
      memory: after.memory - before.memory,
    };
  }

  /** Adds the longest command that SLOWLOG saw meanwhile, in ms: 0 when all took under 0.1 ms. */
  async withLongestScript<T>(action: () => Promise<T>): Promise<T & { longestScript: number }> {
    const redis = this.#clients[0]!;
    await redis.config('SET', 'slowlog-log-slower-than', 100, 'slowlog-max-len', 1_000_000);
    await redis.slowlog('RESET');
    const result = await action();
    const entries = (await redis.slowlog('GET', -1)) as SlowLogEntry[];
    // The entries would count as Redis memory, and making them as Redis CPU time.
    await redis.config('SET', 'slowlog-log-slower-than', -1);
    await redis.slowlog('RESET');
    // Or the allocator would give their memory back during a later row.
    await redis.memory('PURGE');
    const longest = entries.reduce((most, [, , microseconds]) => Math.max(most, microseconds), 0);
    return { ...result, longestScript: longest / 1000 };
  }

  close(): void {
    for (const client of this.#clients) client.disconnect();
  }
}
