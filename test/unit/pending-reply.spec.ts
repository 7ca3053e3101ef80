import { PendingReply } from '../../lib/contract/pending-reply.js';
import { Deferred } from '../../lib/core/deferred.js';

const failure = new Error('down');

function forwarded<T>(reply: Promise<T>): Promise<T> {
  const receiver = new Deferred<T>();
  PendingReply.forward(reply, receiver);
  return receiver.promise;
}

describe.each([
  ['resolved', (reply) => reply.resolve(7), { status: 'fulfilled', value: 7 }],
  ['rejected', (reply) => reply.reject(failure), { status: 'rejected', reason: failure }],
])('a pending reply that is %s', (_, settle, outcome) => {
  // A store that wraps another may read a reply in any of these ways, and pass it on as well.
  const readers = (reply: Promise<number>) => [
    forwarded(reply),
    forwarded(reply),
    reply.then((value) => value),
    reply.catch((error) => Promise.reject(error)),
    reply.finally(() => 0),
    (async () => await reply)(),
  ];

  it('tells all its readers, before and after', async () => {
    const reply = new PendingReply<number>();
    const early = readers(reply);
    settle(reply);
    const all = [...early, ...readers(reply)];
    expect(await Promise.allSettled(all)).toEqual(all.map(() => outcome));
  });

  it('calls no reader back at once', async () => {
    const reply = new PendingReply<number>();
    const heard = jest.fn();
    void reply.then(heard, heard);
    settle(reply);
    PendingReply.forward(reply, { resolve: heard, reject: heard });
    expect(heard).not.toHaveBeenCalled();
    await Promise.allSettled([reply]);
    expect(heard).toHaveBeenCalledTimes(2);
  });
});
