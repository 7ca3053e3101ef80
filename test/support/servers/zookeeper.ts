import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { requirePrograms } from '../install.js';
import { addresses, freePort, HOST } from '../ports.js';
import { classpath, executable } from '../programs.js';
import { until } from '../until.js';
import { TestNode } from './node.js';
import { serverOf, type TestServer, times } from './server.js';

export interface ZookeeperOptions {
  /** 3 gives an ensemble. */
  nodes?: 1 | 3;
  /** More lines for zoo.cfg. They override the defaults. */
  config?: string[];
}

export interface ZookeeperServer extends TestServer {
  /** `host:port,...` */
  readonly connectString: string;
  /** Sends a four-letter command, such as `mntr` or `wchs`. */
  command(word: string, node?: TestNode): Promise<string>;
  leader(): Promise<TestNode>;
}

const SERVER_JARS = ['zookeeper', 'zookeeper-jute', 'slf4j-api', 'slf4j-nop', 'metrics-core'];

export const zookeeperClasspath = (): string =>
  classpath(...SERVER_JARS, 'snappy-java', 'commons-io');

/** For a Java program that uses Curator, after `requirePrograms('java', 'curator')`. */
export const curatorClasspath = (): string =>
  `${zookeeperClasspath()}:${classpath('curator-client', 'curator-framework', 'curator-recipes', 'guava')}`;

function ask(word: string, port: number): Promise<string> {
  const socket = connect(port, HOST).setTimeout(1000, () => socket.destroy());
  socket.write(word);
  return text(socket);
}

export async function startZookeeper(options: ZookeeperOptions = {}): Promise<ZookeeperServer> {
  const { nodes: count = 1, config = [] } = options;
  await requirePrograms('java', 'zookeeper');
  const peerPorts = await times(count, () => times(count > 1 ? 2 : 0, freePort));
  const peers = peerPorts.map((ports, index) => `server.${index + 1}=${HOST}:${ports.join(':')}`);

  const nodes = await times(count, async (index) =>
    TestNode.start({
      name: 'zookeeper',
      port: await freePort(),
      otherPorts: peerPorts[index],
      configure({ folder, dataFolder, port }) {
        const lines = [
          `dataDir=${dataFolder}`,
          `clientPort=${port}`,
          `clientPortAddress=${HOST}`,
          // Sessions expire on a tick, so a short one lets tests use short sessions.
          ...['tickTime=200', 'minSessionTimeout=400', 'maxSessionTimeout=60000'],
          ...['initLimit=100', 'syncLimit=25', 'maxClientCnxns=0'],
          ...['admin.enableServer=false', '4lw.commands.whitelist=*'],
          ...(count > 1 ? peers : []),
          ...config,
        ];
        const file = join(folder, 'zoo.cfg');
        writeFileSync(file, lines.join('\n'));
        const main = count > 1 ? 'quorum.QuorumPeerMain' : 'ZooKeeperServerMain';
        const java = [executable('java'), '-Xmx512m', '-XX:-UsePerfData'];
        return [...java, '-cp', zookeeperClasspath(), `org.apache.zookeeper.server.${main}`, file];
      },
      initialize: ({ dataFolder }) => writeFileSync(join(dataFolder, 'myid'), `${index + 1}`),
      isReady: async ({ port }) => (await ask('srvr', port)).includes('Mode:'),
    }),
  );

  const leader = () =>
    until(async () => {
      const states = await Promise.all(nodes.map(({ port }) => ask('srvr', port).catch(() => '')));
      return nodes[states.findIndex((state) => /Mode: (leader|standalone)/.test(state))];
    });
  const failover = async () => {
    const old = await leader();
    await old.kill();
    await leader();
    return old;
  };
  return {
    ...serverOf(`zookeeper://${addresses(nodes)}`, nodes),
    connectString: addresses(nodes),
    command: (word, node = nodes[0]) => ask(word, node!.port),
    leader,
    ...(count > 1 && { failover }),
  };
}
