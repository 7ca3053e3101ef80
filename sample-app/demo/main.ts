import { setTimeout as sleep } from 'node:timers/promises';
import { MemoryDatabase } from '../src/database.js';
import { lockStore } from '../src/lock-store.js';
import { withReplicas } from './replicas.js';

const STOCK = 20;
const BUYERS = 30;
const CRON_SECONDS = 3;

// The first segment is empty from the start, so its buyers must be served from the others.
const segments = { 'sale:book:0': 0, 'sale:book:1': 2, 'sale:book:2': 2, 'sale:book:3': STOCK - 4 };
const database = new MemoryDatabase({ 'unlocked:book': STOCK, 'stock:book': STOCK, ...segments });

/** Sends all buyers at once, spread over the replicas, and then counts what is left in `rows`. */
async function rush(urls: string[], path: (buyer: number) => string, rows: string[]) {
  const buy = async (buyer: number) => {
    const response = await fetch(`${urls[buyer % urls.length]}${path(buyer)}`, { method: 'POST' });
    const body = await response.text();
    if (!response.ok && response.status !== 409) throw new Error(`A purchase failed: ${body}`);
    return response.ok;
  };
  const purchases = await Promise.all(Array.from({ length: BUYERS }, (_, buyer) => buy(buyer)));
  const sold = purchases.filter(Boolean).length;
  const counts = await Promise.all(rows.map((row) => database.read(row)));
  const left = counts.reduce((sum, count) => sum + count);
  return { sold, 'left in stock': left, oversold: Math.max(0, sold - STOCK) };
}

async function showStock(urls: string[]): Promise<void> {
  const unlocked = await rush(urls, () => '/unlocked-orders/book', ['unlocked:book']);
  const locked = await rush(urls, () => '/orders/book', ['stock:book']);
  const segmented = await rush(urls, (buyer) => `/sale/book/${buyer}`, Object.keys(segments));
  console.log(`\n${BUYERS} buyers at once, ${STOCK} books in stock:`);
  console.table({ 'no lock': unlocked, 'one lock': locked, '4 segments, 1 empty': segmented });

  if ([locked, segmented].some((result) => result.sold !== STOCK || result['left in stock'])) {
    throw new Error('The locked stock is wrong');
  }
}

async function showCron(): Promise<void> {
  const before = await database.read('reports');
  await sleep(CRON_SECONDS * 1000);
  const runs = (await database.read('reports')) - before;
  console.log(`\nEvery process has a @Cron each second. Runs in ${CRON_SECONDS} s: ${runs}`);
}

async function showMetrics(url: string): Promise<void> {
  const metrics = await (await fetch(`${url}/metrics`)).text();
  const shown = /^lock_(acquired|acquire_failed|wakeups|store_requests)_total.* (?!0$)/;
  console.log('\nFrom /metrics of the first process:');
  for (const line of metrics.split('\n')) if (shown.test(line)) console.log(`  ${line}`);
}

const { kind, capabilities } = lockStore;
const processes = kind === 'memory' ? 1 : 3;
console.log(`Lock store: ${kind}. Shop processes: ${processes}.`);
if (kind === 'memory') console.log('Set LOCK_STORE_URL=redis://localhost:6379 to run several.');

await withReplicas(processes, database, async (urls) => {
  await showStock(urls);
  if (capabilities.holdAtLeast) await showCron();
  await showMetrics(urls[0]!);
});
