import { withDeadline } from '../../lib/core/deadline.js';
import { blockEventLoop, sleep } from './fixtures.js';

const never = new Promise(() => {});

it('settles as the work does', async () => {
  await expect(withDeadline(sleep(5, 'done'), 5000, () => 'late')).resolves.toBe('done');
  await expect(withDeadline(Promise.reject('bad'), 5000, () => 'late')).rejects.toBe('bad');
});

it('gives what onExpiry returns or throws', async () => {
  await expect(withDeadline(never, 20, () => 'late')).resolves.toBe('late');
  const refuse = () => {
    throw new Error('late');
  };
  await expect(withDeadline(never, 20, refuse)).rejects.toThrow('late');
});

it('does not count a stall of this process', async () => {
  const work = Promise.resolve().then(() => sleep(20, 'done'));
  const outcome = withDeadline(work, 400, () => 'late');
  blockEventLoop(500);
  await expect(outcome).resolves.toBe('done');
});
