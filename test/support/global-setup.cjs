// Jest does not map `.js` imports to TypeScript files here, so the installer runs in a child.
module.exports = () => {
  const { spawnSync } = process.getBuiltinModule('node:child_process');
  const args = ['--import', 'tsx', `${__dirname}/install-all.ts`];
  if (spawnSync(process.execPath, args, { stdio: 'inherit' }).status !== 0) {
    throw new Error('The integration tests need the server programs named above');
  }
};
