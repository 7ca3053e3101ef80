import { CONTENDERS, isOurs } from '../contenders.js';
import type { MetricName } from '../metrics.js';
import { formatFigure } from './format.js';
import type { Results, Standing } from './results.js';

interface Panel {
  row: string;
  metric: MetricName;
  title: string;
  subtitle: string;
}

const RATE = 'Lock cycles per second, higher is better';

const PANELS: Panel[] = [
  { row: 'redis-256', metric: 'throughput', title: '256 callers, distinct keys', subtitle: RATE },
  { row: 'redis-16', metric: 'throughput', title: '16 callers, distinct keys', subtitle: RATE },
  { row: 'redis-hot', metric: 'throughput', title: '64 callers, one key', subtitle: RATE },
  {
    row: 'redis-hot',
    metric: 'p99',
    title: '64 callers, one key',
    subtitle: 'p99 wait for the lock, lower is better',
  },
];

const MARGIN = 24;
const PANEL = { width: 430, height: 236 };
const BAR = { top: 50, left: 172, longest: 176, height: 16, pitch: 23 };
const COLOUR = { ours: '#e0234e', peer: '#aab2bd', text: '#1f2328', faint: '#59636e' };

/** Has its own background, so that it reads on a dark page too. */
export function drawChart(results: Results): string {
  const width = 2 * PANEL.width + MARGIN;
  const height = 2 * PANEL.height + 2 * MARGIN;
  const panels = PANELS.map((panel, index) => {
    const x = MARGIN + (index % 2) * PANEL.width;
    const y = MARGIN + Math.floor(index / 2) * PANEL.height;
    return `<g transform="translate(${x} ${y})">\n${drawPanel(panel, results)}\n</g>`;
  });
  const { run, server } = results.get(PANELS[0]!.row)!;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" height="${height}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="${COLOUR.text}">`,
    '<title>nestjs-distributed-lock and other lock libraries on Redis</title>',
    `<rect width="${width}" height="${height}" rx="8" fill="#fff"/>`,
    ...panels,
    text(MARGIN, height - 18, `${server} on loopback; ${run.hardware}`, faint(11)),
    '</svg>\n',
  ].join('\n');
}

export const canDrawChart = (results: Results): boolean =>
  PANELS.every(({ row }) => results.get(row)?.standings.length);

function drawPanel({ row, metric, title, subtitle }: Panel, results: Results): string {
  const valueOf = (standing: Standing) => standing.figures[metric]!;
  const direction = metric === 'throughput' ? -1 : 1;
  const standings = results
    .get(row)!
    .standings.filter(({ contender }) => CONTENDERS[contender].group !== 'baseline')
    .sort((a, b) => direction * (valueOf(a) - valueOf(b)));
  const largest = Math.max(...standings.map(valueOf));

  const bars = standings.flatMap((standing, index) => {
    const ours = isOurs(standing.contender);
    const label = ours ? 'nestjs-distributed-lock' : CONTENDERS[standing.contender].label;
    const weight = ours ? 'font-weight="bold"' : '';
    const length = Math.max(1, Math.round((BAR.longest * valueOf(standing)) / largest));
    const y = BAR.top + index * BAR.pitch;
    return [
      text(BAR.left - 8, y + 13, label, `text-anchor="end" ${weight}`),
      `<rect x="${BAR.left}" y="${y}" width="${length}" height="${BAR.height}" rx="2" fill="${ours ? COLOUR.ours : COLOUR.peer}"/>`,
      text(BAR.left + length + 6, y + 13, formatFigure(metric, valueOf(standing)), weight),
    ];
  });
  return [
    text(0, 14, title, 'font-size="15" font-weight="bold"'),
    text(0, 33, subtitle, faint(12)),
    ...bars,
  ].join('\n');
}

const faint = (size: number) => `font-size="${size}" fill="${COLOUR.faint}"`;

const text = (x: number, y: number, content: string, attributes: string) =>
  `<text x="${x}" y="${y}" ${attributes}>${content.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</text>`;
