import type { Profiler } from 'node:inspector';
import { markdownTable } from './format.js';
import { saveFile } from './results.js';

const FUNCTIONS_SHOWN = 25;

/** Saves the profile for Chrome's DevTools, and prints where the most time of its own went. */
export function saveProfile(rowId: string, json: string): void {
  const { nodes } = JSON.parse(json) as Profiler.Profile;
  const hits = new Map<string, number>();
  let total = 0;
  for (const { callFrame, hitCount = 0 } of nodes) {
    const file = callFrame.url.replace(/.*\/(node_modules|dist)\//, '');
    const place = `${callFrame.functionName} ${file && `${file}:${callFrame.lineNumber + 1}`}`;
    hits.set(place, (hits.get(place) ?? 0) + hitCount);
    total += hitCount;
  }
  const lines = [...hits]
    .sort(([, a], [, b]) => b - a)
    .slice(0, FUNCTIONS_SHOWN)
    .map(([place, count]) => ({
      Self: `${((100 * count) / total).toFixed(1)} %`,
      Function: place,
    }));
  console.error(`${saveFile(`${rowId}.cpuprofile`, json)}\n\n${markdownTable(lines)}\n`);
}
