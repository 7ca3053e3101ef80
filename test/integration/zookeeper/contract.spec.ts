import { describeStoreContract } from 'nestjs-distributed-lock/testing';
import { zookeeperStore } from 'nestjs-distributed-lock/zookeeper';
import { useZookeeper } from './fixture.js';

const zk = useZookeeper();

describeStoreContract('ZooKeeper', { createStore: () => zookeeperStore(zk.server.connectString) });
