// Jest's global setup for the Nest 11 project. It installs again only when the lock file changes.
const { execFileSync } = process.getBuiltinModule('node:child_process');
const { copyFileSync, existsSync, readFileSync } = process.getBuiltinModule('node:fs');

const lockFile = `${__dirname}/package-lock.json`;
const installed = `${__dirname}/node_modules/.installed-from`;

module.exports = () => {
  if (existsSync(installed) && readFileSync(installed).equals(readFileSync(lockFile))) return;
  const args = ['ci', '--prefix', __dirname, '--prefer-offline', '--no-audit'];
  execFileSync('npm', args, { stdio: 'inherit' });
  copyFileSync(lockFile, installed);
};
