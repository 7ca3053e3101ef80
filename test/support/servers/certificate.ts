import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { HOST } from '../ports.js';
import { executable } from '../programs.js';

export interface Certificate {
  /** Self-signed, so it is its own authority: pass it to a client as `ca`. */
  readonly ca: string;
  readonly caFile: string;
  readonly keyFile: string;
}

export function createCertificate(
  folder: string,
  subjects = `IP:${HOST},DNS:localhost`,
): Certificate {
  const caFile = join(folder, 'certificate.pem');
  const keyFile = join(folder, 'key.pem');
  const request = 'req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost'.split(' ');
  const names = ['-addext', `subjectAltName=${subjects}`];
  execFileSync(executable('openssl'), [...request, ...names, '-keyout', keyFile, '-out', caFile], {
    stdio: 'pipe',
  });
  return { ca: readFileSync(caFile, 'utf8'), caFile, keyFile };
}
