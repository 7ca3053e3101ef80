import type { PoolOptions } from 'mysql2';
import { LockUsageError } from '../../../core/errors.js';
import { decodeUrlPart, parameterValue, readStoreUrl } from '../../kit/url.js';
import { OPTION_NAMES } from '../settings.js';
import type { SqlStoreOptions } from '../settings.js';

const TEXT_PARAMETERS = ['socketPath', 'password2', 'password3', 'serverPublicKey', 'timezone'];

/** The options of `mysql2` that can be written as text. */
const DRIVER_PARAMETERS = [
  ...TEXT_PARAMETERS,
  ...['ssl', 'allowPublicKeyRetrieval', 'enableCleartextPlugin', 'insecureAuth', 'localAddress'],
  ...['charset', 'charsetNumber', 'compress', 'connectAttributes', 'connectTimeout', 'flags'],
  ...['enableKeepAlive', 'keepAliveInitialDelay', 'maxAllowedPacket', 'maxPreparedStatements'],
  ...['bigNumberStrings', 'supportBigNumbers', 'dateStrings', 'decimalNumbers', 'jsonStrings'],
  ...['multipleStatements', 'namedPlaceholders', 'nestTables', 'rowsAsArray', 'typeCast'],
  ...['stringifyObjects', 'noBackslashEscapes', 'disableEval', 'pipelining', 'debug', 'trace'],
  ...['connectionLimit', 'maxIdle', 'idleTimeout', 'queueLimit', 'waitForConnections'],
  ...['resetOnRelease', 'gracefulEnd'],
];

export function readMysqlUrl(url: string): { config: PoolOptions; options: SqlStoreOptions } {
  const { username, password, hosts, path, parameters, options } = readStoreUrl<SqlStoreOptions>(
    url,
    {
      owner: 'mysqlStore',
      schemes: ['mysql', 'mariadb'],
      options: OPTION_NAMES,
      parameters: DRIVER_PARAMETERS,
    },
  );
  if (hosts.length > 1) throw new LockUsageError('mysqlStore takes one host: the primary');
  const values = Object.entries(parameters).map(([name, text]): [string, unknown] => [
    name,
    TEXT_PARAMETERS.includes(name) ? text : parameterValue(name, text),
  ]);
  const config: PoolOptions = {
    ...Object.fromEntries(values),
    ...hosts[0],
    user: username,
    password,
    database: decodeUrlPart(path.slice(1)),
  };
  // The driver takes only an object or the name of a profile.
  if (parameters.ssl === 'true') config.ssl = {};
  return { config, options };
}
