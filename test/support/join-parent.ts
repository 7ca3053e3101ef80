import { Socket, type TcpNetConnectOpts } from 'node:net';
import type { ChildSetup, Route } from './child.js';
import { HOST } from './ports.js';

/** The program's side of a `Child`. Call it before anything connects. */
export function joinParent<Settings, Command, Report>() {
  const { proxyPort, settings } = JSON.parse(process.env.CHILD_SETUP!) as ChildSetup<Settings>;
  connectThrough(proxyPort);
  return {
    settings,
    report: (report: Report) => void process.send!(report),
    /** Tells the parent that the program is ready. */
    obey(onCommand: (command: Command) => void) {
      process.on('message', onCommand).send!({ type: 'ready' });
    },
    /** From now on, only what the program itself has left open keeps the process alive. */
    leave: () => process.channel!.unref(),
  };
}

/**
 * Sentinel and Cluster clients discover their servers, so a proxy's address in the URL would not
 * keep them on the proxy. Instead each socket dials the proxy, and tells it where it meant to go.
 */
function connectThrough(proxyPort: number): void {
  const connect = Reflect.get(Socket.prototype, 'connect') as (...args: unknown[]) => Socket;
  Socket.prototype.connect = function (this: Socket, ...given: unknown[]) {
    // `net.connect` passes its arguments as one array.
    const args = given.flat();
    const options = (
      typeof args[0] === 'object' ? args[0] : { port: args[0], host: args[1] }
    ) as TcpNetConnectOpts;
    if (!Number(options.port)) return connect.apply(this, given);

    const to = { host: options.host ?? 'localhost', port: Number(options.port) };
    this.once('connect', () => {
      process.send!({ type: 'route', clientPort: this.localPort!, to } satisfies Route);
    });
    const listeners = args.filter((arg) => typeof arg === 'function');
    return connect.call(this, { ...options, host: HOST, port: proxyPort }, ...listeners);
  };
}
