import type { ClientBase } from 'pg';

/** SQL for whether the client has a session to itself. A pooler reports a made-up process id. */
export function isDirect({ processID }: ClientBase & { processID?: number | null }): string {
  return `pg_backend_pid() = ${processID ?? 'NULL'}`;
}
