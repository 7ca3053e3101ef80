import { createInterface } from 'node:readline';

/** Characters that could move the cursor, reorder the text or pass unseen. */
const UNPRINTABLE = /[\p{C}\p{Zl}\p{Zp}]/gu;

const escapeUnit = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** The escapes are JSON's, so JSON stays valid and keeps its meaning. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => character.split('').map(escapeUnit).join(''));
}

/** Everything that comes from a store is written through here: anyone may have chosen a key. */
export function print(stream: NodeJS.WritableStream, lines: string[]): void {
  stream.write(lines.map((line) => `${printable(line)}\n`).join(''));
}

export function table(rows: string[][]): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths = cells.reduce<number[]>(
    (widest, row) => row.map((cell, column) => Math.max(cell.length, widest[column] ?? 0)),
    [],
  );
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column]!))
      .join('  ')
      .trimEnd(),
  );
}

/** Asks on stderr, which keeps stdout clean for `--json`. The end of input is a no. */
export async function confirm(question: string): Promise<boolean> {
  const answers = createInterface({ input: process.stdin, output: process.stderr });
  try {
    answers.setPrompt(`${printable(question)} [y/N] `);
    answers.prompt();
    for await (const answer of answers) return /^y(es)?$/i.test(answer.trim());
    process.stderr.write('\n');
    return false;
  } finally {
    answers.close();
  }
}
