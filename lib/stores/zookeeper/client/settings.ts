export interface Server {
  readonly host: string;
  readonly port: number;
}

/** What it takes to keep a session and to make nodes in it. */
export interface ClientSettings {
  readonly servers: readonly Server[];
  /** The chroot and the prefix. Empty for ZooKeeper's own root. */
  readonly root: string;
  readonly sessionTimeout: number;
  readonly digest: string | undefined;
  readonly acl: readonly { scheme: string; id: string; bits: number }[];
}

/** Servers refuse a request, and may fail on a transaction, over `jute.maxbuffer`: 1 MiB by default. */
export const MAX_TRANSACTION_BYTES = 1_000_000;
