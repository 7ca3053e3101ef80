import { METRICS, type MetricName } from '../metrics.js';
import type { Tuning } from '../protocol.js';

const threeDigits = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 3 });

export const formatNumber = (value: number): string =>
  threeDigits.format(Math.round(value * 1000) / 1000);

export function formatFigure(metric: MetricName, value: number | undefined): string {
  if (value === undefined) return '';
  return [formatNumber(value), METRICS[metric].unit].join(' ').trim();
}

export const formatRatio = (ratio: number): string => `${ratio.toFixed(2)}×`;

export function formatTuning({ autoPipelining, retryDelay, poolSize, wakeBy }: Tuning): string {
  const parts = [
    autoPipelining && 'auto-pipelining',
    retryDelay && `retry ${retryDelay} ms`,
    poolSize && `pool of ${poolSize}`,
    wakeBy,
  ];
  return parts.filter(Boolean).join(', ');
}

/** A table of the lines, whose keys are the headings. Columns that are empty are left out. */
export function markdownTable(lines: Record<string, string>[]): string {
  const columns = [...new Set(lines.flatMap(Object.keys))]
    .map((heading) => [heading, ...lines.map((line) => line[heading] ?? '')])
    .filter(([, ...cells]) => cells.some(Boolean))
    .map(([heading, ...cells]) => {
      const width = Math.max(3, heading!.length, ...cells.map((cell) => cell.length));
      const isNumeric = cells.every((cell) => /^(-?[\d.,]+( \S{1,2}|×)?)?$/.test(cell));
      const pad = (cell: string) => (isNumeric ? cell.padStart(width) : cell.padEnd(width));
      return [pad(heading!), '-'.repeat(width - 1) + (isNumeric ? ':' : '-'), ...cells.map(pad)];
    });
  return (columns[0] ?? [])
    .map((_, line) => `| ${columns.map((column) => column[line]).join(' | ')} |`)
    .join('\n');
}
