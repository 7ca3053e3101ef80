export type Watcher = (deleted: boolean) => void;

/** Who waits for which node. A watch on the server cannot be withdrawn, but a waiter here can. */
export class Watches {
  private readonly byPath = new Map<string, Set<Watcher>>();
  private readonly paths = new Map<Watcher, string>();

  pathOf(watcher: Watcher): string | undefined {
    return this.paths.get(watcher);
  }

  /** A watcher has one path at a time, and is called at most once. */
  set(watcher: Watcher, path: string): void {
    this.delete(watcher);
    this.paths.set(watcher, path);
    this.byPath.set(path, (this.byPath.get(path) ?? new Set<Watcher>()).add(watcher));
  }

  delete(watcher: Watcher): void {
    const path = this.paths.get(watcher);
    if (path === undefined) return;
    this.paths.delete(watcher);
    const watchers = this.byPath.get(path);
    watchers?.delete(watcher);
    if (watchers?.size === 0) this.byPath.delete(path);
  }

  fire(path: string, deleted: boolean): void {
    for (const watcher of [...(this.byPath.get(path) ?? [])]) {
      this.delete(watcher);
      watcher(deleted);
    }
  }

  clear(): void {
    this.byPath.clear();
    this.paths.clear();
  }
}
