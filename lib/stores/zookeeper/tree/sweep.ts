import type { Directories } from './directories.js';
import { tolerate } from '../client/errors.js';
import { pages, type Tree } from './tree.js';

/** Deletes what processes that crashed have left: expired holds, and keys with no children. */
export async function sweep(tree: Tree, directories: Directories): Promise<void> {
  const clear = async (name: string) => {
    const directory = `${tree.root}/${name}`;
    const { holders } = await tree.queue(directory);
    if (holders.length === 0 || (await tree.expireHolds(holders)) === 0) {
      await directories.removeIfOurs(directory);
    }
  };
  for (const page of pages(await tree.directoryNames())) {
    await Promise.all(page.map((name) => clear(name).catch(tolerate('NO_AUTH'))));
  }
}
