// The demo keeps the database in its own process, and the replicas reach it over IPC.
import type { ChildProcess } from 'node:child_process';
import type { Database } from '../src/database.js';

type Query = { row: string } | { row: string; value: number; token?: number };
type Reply = { id: number; value?: number; error?: string };

export function serveDatabase(database: Database, replica: ChildProcess): void {
  const run = (query: Query): Promise<unknown> =>
    'value' in query
      ? database.write(query.row, query.value, query.token)
      : database.read(query.row);
  // A replica that has stopped needs no reply.
  const reply = (message: object) => replica.send(message, () => {});

  replica.on('message', ({ id, query }: { id: number; query?: Query }) => {
    if (!query) return;
    run(query).then(
      (value) => reply({ id, value }),
      (error: Error) => reply({ id, error: error.message }),
    );
  });
}

export class ParentDatabase implements Database {
  private readonly waiting = new Map<number, (reply: Reply) => void>();
  private lastId = 0;

  constructor() {
    process.on('message', (reply: Reply) => this.waiting.get(reply.id)?.(reply));
  }

  read(row: string): Promise<number> {
    return this.ask({ row });
  }

  async write(row: string, value: number, token?: number): Promise<void> {
    await this.ask({ row, value, token });
  }

  private async ask(query: Query): Promise<number> {
    const id = ++this.lastId;
    process.send!({ id, query });
    const { value = 0, error } = await new Promise<Reply>((done) => this.waiting.set(id, done));
    this.waiting.delete(id);
    if (error) throw new Error(error);
    return value;
  }
}
