const EXPLANATIONS: Partial<Record<string, string>> = {
  CONNECTION_LOSS: 'The connection to ZooKeeper was lost',
  NO_AUTH: 'ZooKeeper denied access (NO_AUTH); check the "auth" option and the ACL of the prefix',
  INVALID_ACL: 'ZooKeeper refused the "acl" option (INVALID_ACL)',
};

/** A failed request. It names no path, since paths hold keys. */
export class ZooKeeperError extends Error {
  constructor(
    /** ZooKeeper's name for the failure, such as `NO_NODE`. */
    readonly code: string,
    /** Which operation of a transaction failed. */
    readonly operation?: number,
  ) {
    super(EXPLANATIONS[code] ?? `ZooKeeper answered ${code}`);
  }
}

export function failedWith(error: unknown, ...codes: string[]): error is ZooKeeperError {
  return error instanceof ZooKeeperError && codes.includes(error.code);
}

/** A `catch` handler that turns the given failures into `undefined`. */
export function tolerate(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (!failedWith(error, ...codes)) throw error;
  };
}
