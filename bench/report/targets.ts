import { CONTENDERS, isOurs } from '../contenders.js';
import { METRICS } from '../metrics.js';
import type { Rival, Row, Target } from '../suites/suite.js';
import { formatFigure, formatRatio } from './format.js';
import type { Results, Standing } from './results.js';

export interface Verdict {
  row: Row;
  ours: Standing;
  target: string;
  measured: string;
  outcome: 'met' | 'missed' | 'not measured';
}

const GROUPS: Record<string, { label: string; members: string[] } | undefined> = {
  peer: { label: 'the best peer', members: ['library', 'nest'] },
  library: { label: 'the fastest library', members: ['library'] },
  nest: { label: 'the fastest Nest module', members: ['nest'] },
};

export const oursIn = (standings: Standing[]): Standing[] =>
  standings.filter(({ contender }) => isOurs(contender));

/** `standings` are sorted, so the first of a group is its best. */
export const bestOf = (standings: Standing[], rival: string): Standing | undefined =>
  standings.find(
    ({ contender }) =>
      GROUPS[rival]?.members.includes(CONTENDERS[contender].group) ?? contender === rival,
  );

export function verdictsOf(rows: Row[], results: Results): Verdict[] {
  const rivalOf = (row: Row, versus: Rival) =>
    typeof versus === 'string'
      ? bestOf(results.get(row.id)!.standings, versus)
      : results.get(versus.row)?.standings[0];

  function labelOf(versus: Rival): string {
    if (typeof versus !== 'string') {
      return `“${rows.find(({ id }) => id === versus.row)!.title}”`;
    }
    return GROUPS[versus]?.label ?? CONTENDERS[versus as keyof typeof CONTENDERS].label;
  }

  function judge(row: Row, ours: Standing, target: Target): Verdict {
    const { metric, versus, atLeast = -Infinity, atMost = Infinity } = target;
    const divisor = versus ? rivalOf(row, versus)?.figures[metric] : 1;
    const value = (ours.figures[metric] ?? NaN) / (divisor ?? NaN);
    const [sign, bound] = target.atLeast === undefined ? ['≤', atMost] : ['≥', atLeast];
    const limit = versus ? `${bound}× ${labelOf(versus)}` : formatFigure(metric, bound);
    const text = `${METRICS[metric].label} ${sign} ${limit}`;
    const verdict = { row, ours, target: text };
    if (Number.isNaN(value)) return { ...verdict, measured: '', outcome: 'not measured' };
    return {
      ...verdict,
      measured: versus ? formatRatio(value) : formatFigure(metric, value),
      outcome: atLeast <= value && value <= atMost ? 'met' : 'missed',
    };
  }

  return rows.flatMap((row) =>
    oursIn(results.get(row.id)?.standings ?? []).flatMap((ours) =>
      (row.targets ?? []).map((target) => judge(row, ours, target)),
    ),
  );
}

/** What went wrong for us, as opposed to what was slow. */
export function faultsOf(row: Row, results: Results): string[] {
  const result = results.get(row.id);
  if (result?.error) return [`${row.title}: ${result.error.split('\n')[0]}`];
  return oursIn(result?.standings ?? []).flatMap(({ figures }) =>
    (['overlaps', 'failed', 'unfinished'] as const)
      .filter((metric) => figures[metric])
      .map((metric) => `${row.title}: ${METRICS[metric].label}: ${figures[metric]}`),
  );
}
