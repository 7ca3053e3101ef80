import { CONTENDERS, isOurs } from '../contenders.js';
import { METRICS, type Figures, type MetricName } from '../metrics.js';
import type { Load } from '../protocol.js';
import { STORE_NAMES, STORES } from '../run/stores.js';
import type { Row } from '../suites/suite.js';
import { formatFigure, formatRatio, formatTuning, markdownTable } from './format.js';
import type { Results, Standing } from './results.js';
import { bestOf, oursIn } from './targets.js';

/** Renders rows, all of which have a result, as Markdown. */
export type Table = (rows: Row[], results: Results) => string;

type Line = Record<string, string>;

const cells = (figures: Figures | undefined, metrics: MetricName[]): Line =>
  Object.fromEntries(
    metrics.map((metric) => [METRICS[metric].label, formatFigure(metric, figures?.[metric])]),
  );

const speedUp = (ours: Standing, other: Standing) =>
  formatRatio(ours.figures.throughput! / other.figures.throughput!);

/** Our ways in share a row, so the row's title alone does not tell them apart. */
export const titleOf = (row: Row, ours: Standing): string =>
  'ours' in row && row.ours!.length > 1
    ? `${row.title}, \`${CONTENDERS[ours.contender].label}\``
    : row.title;

export const only =
  (chosen: Row[], table: Table): Table =>
  (rows, results) =>
    table(
      rows.filter((row) => chosen.includes(row)),
      results,
    );

/** One table for each row, with a line for each contender. */
export const everyContender: Table = (rows, results) =>
  rows
    .map((row) => {
      const { standings } = results.get(row.id)!;
      const [ours] = oursIn(standings);
      const hasTrouble = standings.some(
        ({ figures }) => figures.overlaps !== undefined || figures.failed || figures.unfinished,
      );
      const lines = standings.map((standing): Line => {
        const { contender, figures } = standing;
        const { label } = CONTENDERS[contender];
        return {
          Contender: isOurs(contender) ? `**\`${label}\`**` : label,
          ...cells(figures, ['throughput', 'cycleTime']),
          'Ours ÷ theirs': isOurs(contender) ? '' : speedUp(ours!, standing),
          ...cells(figures, ['p50', 'p99']),
          ...(hasTrouble && cells(figures, ['longestWait', 'failed', 'unfinished', 'overlaps'])),
          ...cells(figures, ['clientCpu', 'redisCpu', 'commands', 'roundTrips']),
          'Best settings': formatTuning(standing.tuning),
        };
      });
      return `### ${row.title}\n\n${markdownTable(lines)}`;
    })
    .join('\n\n');

export const besideBestPeer: Table = (rows, results) =>
  markdownTable(
    rows.flatMap((row) => {
      const { standings } = results.get(row.id)!;
      const peer = bestOf(standings, 'peer') ?? standings.find((each) => !isOurs(each.contender));
      return oursIn(standings).map((ours): Line => {
        const pair = (metric: MetricName): Line => ({
          [METRICS[metric].label]: [ours, peer]
            .map((each) => formatFigure(metric, each?.figures[metric]))
            .filter(Boolean)
            .join(' / '),
        });
        const rare = (['writerWait', 'failed', 'unfinished', 'overlaps'] as const).filter(
          (metric) => ours.figures[metric] || peer?.figures[metric],
        );
        const metrics = ['throughput', 'p50', 'p99', ...rare] as const;
        const unawaited = bestOf(standings, 'unawaited');
        return {
          'Work (figures are ours / theirs)': titleOf(row, ours),
          Against: peer ? CONTENDERS[peer.contender].label : '',
          Ratio: peer ? speedUp(ours, peer) : '',
          ...(unawaited && { 'Ratio to an unawaited release': speedUp(ours, unawaited) }),
          ...(Object.assign({}, ...metrics.map(pair)) as Line),
        };
      });
    }),
  );

export const chooseAStore: Table = (rows, results) =>
  markdownTable(
    STORE_NAMES.filter((store) => rows.some((row) => row.store === store)).map((store) => {
      const figures = (row: string) =>
        oursIn(results.get(`${store}-${row}`)?.standings ?? [])[0]?.figures;
      return {
        Store: STORES[store].label,
        ...cells(figures('64'), ['throughput', 'p50', 'p99']),
        ...cells(figures('hand-over'), ['handOver']),
        ...cells(figures('takeover'), ['takeover']),
      };
    }),
  );

/** A line for each store, with our rate and its ratio to the best peer's in each row's column. */
export const byStore =
  (caption: string, columnOf: (load: Load) => string): Table =>
  (rows, results) => {
    const lines = new Map<string, Line>();
    for (const row of rows) {
      if (!('load' in row)) continue;
      const { standings, error } = results.get(row.id)!;
      const [ours] = oursIn(standings);
      const peer = bestOf(standings, 'peer');
      const line = lines.get(row.store) ?? { Store: STORES[row.store].label };
      const speed = ours && formatFigure('throughput', ours.figures.throughput);
      const ratio = ours && peer ? ` (${speedUp(ours, peer)})` : '';
      line[columnOf(row.load)] = error ? 'error' : (speed ?? 'refused') + ratio;
      lines.set(row.store, line);
    }
    return lines.size > 0 ? `${caption}:\n\n${markdownTable([...lines.values()])}` : '';
  };

/** A table for each set of rows that measure the same things. */
export const allFigures: Table = (rows, results) => {
  const tables = new Map<string, Line[]>();
  for (const row of rows) {
    const figures = results.get(row.id)!.standings[0]?.figures ?? {};
    const metrics = Object.keys(figures) as MetricName[];
    const lines = tables.get(metrics.join()) ?? [];
    tables.set(metrics.join(), [...lines, { Load: row.title, ...cells(figures, metrics) }]);
  }
  return [...tables.values()].map(markdownTable).join('\n\n');
};
