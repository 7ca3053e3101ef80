import { unescape } from 'node:querystring';
import { LockUsageError } from '../../core/errors.js';
import { checkOptionNames } from '../../core/validation.js';

/** What a store accepts in its URL. */
export interface UrlSyntax<Options> {
  /** Names the store in errors, such as `redisStore`. */
  readonly owner: string;
  readonly schemes: readonly string[];
  /** Whether a bare `host:port` stands for a URL with the first scheme. */
  readonly schemeIsOptional?: boolean;
  readonly options: readonly (keyof Options & string)[];
  /** The driver's own query parameters. Every store takes `user`, `username` and `password`. */
  readonly parameters?: readonly string[];
}

export interface UrlHost {
  /** Decoded, and without the brackets of an IPv6 address. */
  readonly host: string;
  readonly port: number | undefined;
}

export interface StoreUrl<Options> {
  /** In lower case. */
  readonly scheme: string;
  readonly username: string | undefined;
  readonly password: string | undefined;
  /** Empty if the URL names none. */
  readonly hosts: readonly UrlHost[];
  /** Empty, or from the first slash on. Not decoded: see `decodeUrlPart`. */
  readonly path: string;
  /** The store's options, which the store still has to validate. */
  readonly options: Options;
  /** The driver's parameters, as text: see `parameterValue`. */
  readonly parameters: Readonly<Record<string, string>>;
}

/** `URL` cannot read a list of hosts, so it is given one host at a time. */
const URL_PARTS = /^(?:([a-z][\w+.-]*):\/\/)?(?:([^/?]*)@)?([^/?]*)([^?]*)\??(.*)$/is;

const CREDENTIALS = ['user', 'username', 'password'];
const TEXT_OPTIONS = ['prefix', 'table'];

/** A `%` that starts no escape stays as it is. */
export const decodeUrlPart = (text: string): string => unescape(text);

export const schemeOf = (url: unknown): string | undefined =>
  typeof url === 'string' ? URL_PARTS.exec(url.trim())![1]?.toLowerCase() : undefined;

/** Reads the URL of any store. No error quotes a value from it, since that may be a password. */
export function readStoreUrl<Options>(url: string, syntax: UrlSyntax<Options>): StoreUrl<Options> {
  const { owner, schemes, options, parameters = [] } = syntax;
  const scheme = schemeOf(url) ?? (syntax.schemeIsOptional ? schemes[0] : undefined);
  if (typeof url !== 'string' || !scheme || !schemes.includes(scheme)) {
    const starts = schemes.map((name) => `${name}://`).join(' or ');
    throw new LockUsageError(`The URL for ${owner} must start with ${starts}`);
  }
  const [, , userInfo = '', hostList = '', path = '', search = ''] = URL_PARTS.exec(url.trim())!;
  const hosts = hostList ? hostList.split(',').map((host) => readHost(host.trim(), owner)) : [];

  const query = readQuery(search);
  const known = [...options, ...CREDENTIALS, ...parameters];
  // After a bare "?" in a password, the rest of the password looks like an unknown parameter.
  if (
    search.includes('@') &&
    !userInfo &&
    Object.keys(query).some((name) => !known.includes(name))
  ) {
    throw malformed(owner);
  }
  checkOptionNames(`the URL of ${owner}`, query, known);
  const given = (names: readonly string[]) =>
    Object.entries(query).filter(([name]) => names.includes(name));

  const [username, password] = userInfo.split(/:(.*)/s).map(decodeUrlPart);
  return {
    scheme,
    username: username || query.username || query.user || undefined,
    password: password || query.password || undefined,
    hosts,
    path,
    options: Object.fromEntries(
      given(options).map(([name, text]) => [
        name,
        TEXT_OPTIONS.includes(name) ? text : parameterValue(name, text),
      ]),
    ) as Options,
    parameters: Object.fromEntries(given(parameters)),
  };
}

/** Turns whole numbers, `true`, `false`, and JSON objects and arrays into values. The rest stays text. */
export function parameterValue(name: string, text: string): unknown {
  if (/^\d+$/.test(text)) return Number(text);
  if (!/^(true$|false$|[{[])/.test(text)) return text;
  try {
    return JSON.parse(text);
  } catch {
    throw new LockUsageError(`Parameter "${name}" of the store's URL is not valid JSON`);
  }
}

function readHost(text: string, owner: string): UrlHost {
  const url = `host://${text}/`;
  const { hostname, port, pathname } = URL.canParse(url) ? new URL(url) : ({} as Partial<URL>);
  if (!hostname || port === '0' || pathname !== '/') throw malformed(owner);
  return {
    host: decodeUrlPart(hostname.replace(/^\[|]$/g, '')),
    port: port ? Number(port) : undefined,
  };
}

/** A plus sign stands for a space, except in credentials: generated passwords often hold one. */
function readQuery(search: string): Record<string, string> {
  const escaped = search.replace(/(?<=^|&)\w*(?:user|password)\w*=[^&]*/gi, (pair) =>
    pair.replaceAll('+', '%2B'),
  );
  return Object.fromEntries(new URLSearchParams(escaped));
}

const malformed = (owner: string) =>
  new LockUsageError(
    `The URL for ${owner} is malformed; write each server as host:port, and percent-encode "/", "?" and "%" in a password`,
  );
