import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import { HOST } from '../../support/ports.js';
import type { Certificate } from '../../support/servers/certificate.js';
import { afterTest } from '../redis/fixture.js';

/** Gives the command to send in the place of `words`, `'hang up'`, or nothing to let it pass. */
export type Rule = (words: string[]) => string[] | 'hang up' | undefined;

const failure = (text: string) => ['eval', 'return redis.error_reply(ARGV[1])', '0', text];

export const refuse =
  (command: string): Rule =>
  ([name]) =>
    name === command ? failure(`ERR unknown command '${command}'`) : undefined;

export const refuseKeylessScripts: Rule = ([name, , keys]) =>
  /^eval/.test(name!) && keys === '0'
    ? failure('ERR Lua scripts without any input keys')
    : undefined;

/** Removes the lines of INFO that start with these Lua patterns. */
export const hideInfo =
  (...starts: string[]): Rule =>
  ([name, ...sections]) => {
    const cuts = starts.map((start) => `text = text:gsub('\\n${start}[^\\n]*', '')`).join(' ');
    const script = `local text = redis.call('INFO', unpack(ARGV)) ${cuts} return text`;
    return name === 'info' ? ['eval', script, '0', ...sections] : undefined;
  };

export const hideReplication = hideInfo('role', 'connected_slaves', 'slave%d', 'master_', 'repl_');

/** Gives scripts no access to keys that they do not declare, nor to the commands in `refused`. */
export function declaredKeysOnly(...refused: string[]): Rule {
  const sources = new Map<string, string>();
  const prelude = `
    local real, declared = redis, {}
    for _, key in ipairs(KEYS) do declared[key] = true end
    local function guarded(call)
      return function(command, key, ...)
        local name = string.lower(command)
        if string.find(' ${refused.join(' ')} ', ' ' .. name .. ' ', 1, true) then return call('refused') end
        if not key then return call(command) end
        local takesKey = name ~= 'evalsha' and name ~= 'info' and not string.find(name, '^pub')
        if takesKey and not declared[key] then error('undeclared key ' .. key) end
        return call(command, key, ...)
      end
    end
    local redis = setmetatable({ call = guarded(real.call), pcall = guarded(real.pcall) }, { __index = real })`;
  return ([name, script, ...rest]) => {
    if (name === 'eval')
      sources.set(createHash('sha1').update(script, 'latin1').digest('hex'), script);
    const source = name === 'eval' ? script : name === 'evalsha' && sources.get(script);
    return source ? ['eval', `${prelude}\n${source}`, ...rest] : undefined;
  };
}

/** Takes the first whole command off `text`, whose characters are bytes. */
function parse(text: string): [words: string[], rest: string] | undefined {
  const header = /[*$](\d+)\r\n/y;
  const count = header.exec(text)?.[1];
  if (!count) return undefined;
  const words: string[] = [];
  while (words.length < Number(count)) {
    const end = Number(header.exec(text)?.[1]) + header.lastIndex;
    if (!(end + 2 <= text.length)) return undefined;
    words.push(text.slice(header.lastIndex, end));
    header.lastIndex = end + 2;
  }
  return [words, text.slice(header.lastIndex)];
}

const encode = (words: string[]) =>
  `*${words.length}\r\n${words.map((word) => `$${word.length}\r\n${word}\r\n`).join('')}`;

/** Imitates a hosted service: a proxy in front of a real Redis that rewrites some commands. */
export async function service(port: number, rules: Rule[] = [], certificate?: Certificate) {
  const sockets = new Set<Socket>();
  /** The name of each command that a client has sent. */
  const commands: string[] = [];
  const serve = (client: Socket) => {
    const redis = connect({ port, host: HOST, noDelay: true });
    for (const socket of [client, redis]) {
      sockets.add(socket);
      socket.on('error', () => {}).on('close', () => (client.destroy(), redis.destroy()));
    }
    redis.pipe(client);
    let buffered = '';
    client.setNoDelay().on('data', (chunk: Buffer) => {
      buffered += chunk.toString('latin1');
      for (let next; (next = parse(buffered)); buffered = next[1]) {
        const words = next[0].with(0, next[0][0]!.toLowerCase());
        commands.push(words[0]!);
        const sent = rules.map((rule) => rule(words)).find(Boolean) ?? words;
        if (sent === 'hang up') return void client.destroy();
        redis.write(encode(sent), 'latin1');
      }
    });
  };
  const server = certificate
    ? createTlsServer({ cert: certificate.ca, key: readFileSync(certificate.keyFile) }, serve)
    : createServer(serve);
  await once(server.listen(0, HOST), 'listening');
  afterTest(server, () => (server.close(), sockets.forEach((socket) => socket.destroy())));
  const own = (server.address() as AddressInfo).port;
  return { port: own, url: `redis://${HOST}:${own}`, commands, sockets };
}
