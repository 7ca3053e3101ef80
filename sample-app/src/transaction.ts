import type { Database } from './database.js';

/** Stands in for your ORM's transaction: nobody else sees the writes of `work` before the commit. */
export async function inTransaction<T>(
  database: Database,
  work: (transaction: Database) => Promise<T>,
): Promise<T> {
  const writes = new Map<string, { value: number; token?: number }>();
  const result = await work({
    read: async (row) => writes.get(row)?.value ?? database.read(row),
    write: (row, value, token) => Promise.resolve(void writes.set(row, { value, token })),
  });
  for (const [row, { value, token }] of writes) await database.write(row, value, token);
  return result;
}
