import type { Finding } from '../../contract/store.js';
import { failedWith, tolerate } from './client/errors.js';
import type { Tree } from './tree/tree.js';

export async function diagnose(tree: Tree): Promise<Finding[]> {
  const { validity, settings } = tree.session;
  return [
    await checkRights(tree),
    checkSessionTimeout(validity.timeout, settings.sessionTimeout),
    checkServers(settings.servers.length, await votingServers(tree)),
  ];
}

async function checkRights(tree: Tree): Promise<Finding> {
  const root = tree.root || '/';
  try {
    if (!(await tree.session.current.read(root))) await tree.makePath(root);
    await tree.serverTime();
    await tree.directoryNames();
    return { severity: 'ok', message: `Nodes can be made, read, changed and deleted in ${root}` };
  } catch (error) {
    if (!failedWith(error, 'NO_AUTH', 'INVALID_ACL')) throw error;
    return {
      severity: 'error',
      message: `Locks cannot be taken in ${root}: ${error.message}`,
      remedy: `Connect with credentials that have create, read, write and delete rights on ${root}`,
    };
  }
}

function checkSessionTimeout(granted: number, asked: number): Finding {
  if (granted === asked) return { severity: 'ok', message: `The session timeout is ${granted} ms` };
  return {
    severity: 'warning',
    message: `The server set the session timeout to ${granted} ms, though ${asked} ms was asked for`,
    remedy: "Keep sessionTimeout between the server's minSessionTimeout and maxSessionTimeout",
  };
}

/** A standalone server has an empty configuration node. */
async function votingServers(tree: Tree): Promise<number | undefined> {
  const config = await tree.session.current.read('/zookeeper/config').catch(tolerate('NO_AUTH'));
  return config && (config.data?.toString().match(/:participant/g)?.length ?? 1);
}

function checkServers(listed: number, voting = listed): Finding {
  if (voting < 3) {
    return {
      severity: 'warning',
      message: `With ${voting} voting server${voting > 1 ? 's' : ''}, the loss of one stops all locking`,
      remedy: 'Run an ensemble of three or five servers',
    };
  }
  if (listed < voting) {
    return {
      severity: 'warning',
      message: `The store knows ${listed} of the ensemble's ${voting} servers`,
      remedy: 'List them all, unless a listed name is a load balancer in front of them',
    };
  }
  return { severity: 'ok', message: `The ensemble has ${voting} voting servers` };
}
