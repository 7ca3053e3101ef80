import { setTimeout as sleep } from 'node:timers/promises';
import { MemoryDatabase } from '../src/database.js';
import { lockStore } from '../src/lock-store.js';
import { withReplicas } from './replicas.js';

const STOCK = 20;
const BUYERS = 30;
const CRON_SECONDS = 3;

// The first segment is empty from the start, so its buyers must be served from the others.
const segments = { 'sale:book:0': 0, 'sale:book:1': 2, 'sale:book:2': 2, 'sale:book:3': STOCK - 4 };
const database = new MemoryDatabase({
  'unlocked:book': STOCK,
  'stock:book': STOCK,
  'shelf:book': STOCK,
  'wallet:1': 100,
  ...segments,
});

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
  const transacted = await rush(urls, () => '/checkouts/book', ['shelf:book']);
  const segmented = await rush(urls, (buyer) => `/sale/book/${buyer}`, Object.keys(segments));
  console.log(`\n${BUYERS} buyers at once, ${STOCK} books in stock:`);
  console.table({
    'no lock': unlocked,
    'one lock': locked,
    'in a transaction': transacted,
    '4 segments, 1 empty': segmented,
  });

  if (
    [locked, transacted, segmented].some(
      (result) => result.sold !== STOCK || result['left in stock'],
    )
  ) {
    throw new Error('The locked stock is wrong');
  }
}

async function showEvent(url: string): Promise<void> {
  const response = await fetch(`${url}/wallets/1/payments`, { method: 'POST' });
  if (!response.ok) throw new Error(`The payment failed: ${await response.text()}`);
  // The handler runs after the response.
  let balance = await database.read('wallet:1');
  for (let i = 0; i < 100 && balance === 70; i++)
    balance = await sleep(50).then(() => database.read('wallet:1'));
  console.log(`\nA wallet of 100 pays 30, and an event handler gives 5 back. Balance: ${balance}`);
  if (balance !== 75) throw new Error('The balance is wrong');
}

async function showEditLock(urls: string[]): Promise<void> {
  const open = (url: string) => fetch(`${url}/price-edits/book`, { method: 'POST' });
  const [first, last] = [urls[0]!, urls.at(-1)!];
  const { ticket } = (await (await open(first)).json()) as { ticket: string };
  const save = (ticket: string) =>
    fetch(`${last}/price-edits/${ticket}`, {
      method: 'PUT',
      body: new URLSearchParams({ price: '12' }),
    });

  const answers = [await open(last), await save(ticket), await save(ticket), await open(first)];
  const [rival, saved, reused, next] = answers.map(({ status }) => status);
  const { ticket: nextTicket } = (await answers[3]!.json()) as { ticket: string };
  console.log(
    `\nOne request takes an edit lock. A second editor: ${rival}. Saving with the ticket: ${saved}. ` +
      `Saving again: ${reused}. The next editor: ${next}.`,
  );
  if ([rival, saved, reused, next].join() !== '429,200,410,201')
    throw new Error('The edit lock is wrong');
  // Or a second run on the same store would find the form open.
  await save(nextTicket);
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
  await showEvent(urls[0]!);
  if (capabilities.tickets) await showEditLock(urls);
  if (capabilities.holdAtLeast) await showCron();
  await showMetrics(urls[0]!);
});
