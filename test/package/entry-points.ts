// Compiled and run like the app, once every optional peer is installed.
import 'reflect-metadata';
import { deepStrictEqual, strictEqual } from 'node:assert';
import type { LockStore } from 'nestjs-distributed-lock';
import { LockHealthIndicator } from 'nestjs-distributed-lock/health';
import { mysqlStore } from 'nestjs-distributed-lock/mysql';
import { postgresStore } from 'nestjs-distributed-lock/postgres';
import { redlockStore } from 'nestjs-distributed-lock/redlock';
import { casStore } from 'nestjs-distributed-lock/store-kit';
import { describeStoreContract } from 'nestjs-distributed-lock/testing';
import * as tracing from 'nestjs-distributed-lock/tracing';
import { storeFromUrl } from 'nestjs-distributed-lock/url';
import { zookeeperStore } from 'nestjs-distributed-lock/zookeeper';

// A store opens nothing until its app starts, so these servers need not exist.
const stores: LockStore[] = [
  mysqlStore('mysql://127.0.0.1/shop'),
  postgresStore('postgres://127.0.0.1/shop'),
  redlockStore([1, 2, 3].map((port) => `redis://127.0.0.1:${port}`)),
  zookeeperStore('127.0.0.1:2181'),
];

deepStrictEqual(
  stores.map(({ kind }) => kind),
  ['mysql', 'postgres', 'redlock', 'zookeeper'],
);
for (const exported of [
  LockHealthIndicator,
  casStore,
  describeStoreContract,
  Object.values(tracing)[0],
]) {
  strictEqual(typeof exported, 'function');
}
void storeFromUrl('zookeeper://127.0.0.1:2181').then(({ kind }) => {
  strictEqual(kind, 'zookeeper');
  console.log('done');
});
