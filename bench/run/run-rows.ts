import type { RowResult, Standing } from '../report/results.js';
import type { Row } from '../suites/suite.js';
import { compare } from './compare.js';
import { Stage, type Settings } from './stage.js';
import { STORES, type StoreName } from './stores.js';

/** Runs the rows store by store, so that only one store's servers are up at a time. */
export async function* runRows(rows: Row[], settings: Settings): AsyncIterable<RowResult> {
  for (const store of Object.keys(STORES) as StoreName[]) {
    const onStore = rows.filter((row) => row.store === store);
    if (onStore.length === 0) continue;
    const stage = await Stage.open(store, settings);
    try {
      const server = await stage.version();
      for (const row of onStore) yield { id: row.id, server, ...(await outcomeOf(stage, row)) };
    } finally {
      await stage.close();
    }
  }
}

/** One row's failure does not cost the rest of a long run. */
async function outcomeOf(stage: Stage, row: Row): Promise<Omit<RowResult, 'id'>> {
  const start = performance.now();
  const seconds = () => (performance.now() - start) / 1000;
  try {
    return { standings: await standingsOf(stage, row), seconds: seconds() };
  } catch (error) {
    await stage.dismiss();
    return { standings: [], seconds: seconds(), error: String(error) };
  }
}

async function standingsOf(stage: Stage, row: Row): Promise<Standing[]> {
  if ('load' in row) return compare(stage, row);
  await stage.dismiss();
  const figures = await row.measure(stage);
  return [{ contender: 'with-lock', tuning: {}, figures, rounds: [figures] }];
}
