import { transformSync as swc } from '@swc/core';
import { transformSync as esbuild } from 'esbuild';
import { DistributedLock, bindLocks, currentLock } from 'nestjs-distributed-lock';
import { transpile } from 'typescript';
import { startLocks } from '../fixtures.js';

const SOURCE = `
  const order = 1, user = 2;
  export const outer = () => order + user;
  export class Orders {
    async rest({ id, ...others }, region) { return this.key(); }
    async fallback(id, options = {}) { return this.key(); }
    async both(tenant, { id = 3, line: { sku }, ...others } = {}, count = 2) { return this.key(); }
    async hiding(order) { return this.key(order); }
    async shifted(user, user2) { return this.key(user, user2); }
    async local(dto) { const { id } = dto; const tags = [id]; return this.key(tags); }
  }`;

const COMPILERS = {
  tsc: (target) => transpile(SOURCE, { target, module: 'commonjs' as any }),
  esbuild: (target, minify = false) => esbuild(SOURCE, { target, minify, format: 'cjs' }).code,
  swc: (target) => swc(SOURCE, { jsc: { target }, module: { type: 'commonjs' } }).code,
};

/** Locks `method` of the compiled class, and gives a function that calls it and resolves its key. */
function locking(code: string, method: string, key: string) {
  const module = { exports: {} as any };
  new Function('module', 'exports', code)(module, module.exports);
  const { Orders } = module.exports;
  const descriptor = Object.getOwnPropertyDescriptor(Orders.prototype, method);
  DistributedLock({ key })(Orders.prototype, method, descriptor);
  Object.defineProperty(Orders.prototype, method, descriptor);
  const orders = Object.assign(new Orders(), { key: () => currentLock().key });
  return (...args) => bindLocks(orders, startLocks())[method](...args);
}

describe.each(
  Object.keys(COMPILERS).flatMap((name) => ['es2016', 'es2017', 'es2022'].map((to) => [name, to])),
)('a template on a method that %s compiled for %s', (compiler, target) => {
  const code = COMPILERS[compiler](target);

  it.each([
    ['rest', '{id}:{region}', [{ id: 7 }, 'eu'], '7:eu'],
    ['fallback', '{id}:{options.lane}', [7, { lane: 'a' }], '7:a'],
    ['both', '{tenant}:{id}:{sku}:{count}', ['t', { id: 7, line: { sku: 's' } }, 4], 't:7:s:4'],
    ['hiding', '{order.id}', [{ id: 7 }], '7'],
  ])('finds the parameters of %s', async (method, template, args, key) => {
    expect(await locking(code, method, template)(...args)).toBe(key);
  });

  it.each(['{id}', '{tags}'])('does not take the variable %s for a parameter', (template) => {
    expect(() => locking(code, 'local', template)).toThrow(/has dto = \{0\}\. A position/);
  });
});

it.each(['{user}', '{user2}'])('refuses %s where esbuild has shifted the names', (template) => {
  expect(() => locking(COMPILERS.esbuild('es2022'), 'shifted', template)).toThrow(
    /ambiguous.*bundler.*user2 = \{0\} or user22 = \{1\}/,
  );
});

it('tells numbered parameters apart where nothing has renamed them', async () => {
  expect(await locking(COMPILERS.tsc('es2022'), 'shifted', '{user}:{user2}')('a', 'b')).toBe('a:b');
});

it('blames a minifier only for minified names', () => {
  expect(() => locking(COMPILERS.esbuild('es2022', true), 'fallback', '{id}')).toThrow('minifier');
  expect(() => locking(COMPILERS.esbuild('es2022'), 'rest', '{zone}')).toThrow(
    /has id = \{0\.id\}, region = \{1\}\. A position/,
  );
});
