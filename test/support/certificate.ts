import { execFileSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';

export function selfSigned() {
  const curve = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:prime256v1'];
  const args = ['req', '-x509', ...curve, '-nodes', '-subj', '/CN=test', '-keyout', '-', '-out', '-'];
  const pem = String(execFileSync('openssl', args, { stdio: ['ignore', 'pipe', 'ignore'] }));
  return { key: pem, cert: pem, fingerprint: new X509Certificate(pem).fingerprint256 };
}
