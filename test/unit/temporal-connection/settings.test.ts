import { expect, test } from 'vitest';
import { remoteService } from '../../../src/temporal-connection/settings.ts';

const address = { TEMPORAL_ADDRESS: 'localhost:7233' };

test.each([
  { name: 'an address alone is plain text', env: {}, want: { tls: false, namespace: 'default' } },
  { name: 'the port defaults to 7233', env: { TEMPORAL_ADDRESS: '[::1]' }, want: { address: '[::1]:7233' } },
  { name: 'an empty variable is unset', env: { TEMPORAL_NAMESPACE: '' }, want: { namespace: 'default' } },
  { name: 'an API key turns TLS on', env: { TEMPORAL_API_KEY: 'k\n' }, want: { apiKey: 'k', tls: expect.any(Object) } },
  { name: 'TLS can be turned off', env: { TEMPORAL_API_KEY: 'k', TEMPORAL_TLS: 'false' }, want: { tls: false } },
  {
    name: 'a CA turns TLS on',
    env: { TEMPORAL_TLS_SERVER_CA_CERT_DATA: 'pem' },
    want: { tls: { serverRootCACertificate: Buffer.from('pem') } },
  },
])('$name', ({ env, want }) => {
  expect(remoteService({ ...address, ...env })).toMatchObject(want);
});

test.each([
  [{ TEMPORAL_ADDRESS: 'http://localhost:7233' }, 'TEMPORAL_ADDRESS must be HOST:PORT with no scheme'],
  [{ TEMPORAL_ADDRESS: 'localhost:70000' }, 'TEMPORAL_ADDRESS must be HOST:PORT'],
  [{ TEMPORAL_TLS: 'maybe' }, 'TEMPORAL_TLS must be true or false'],
  [{ TEMPORAL_UI_URL: 'localhost:8233' }, 'TEMPORAL_UI_URL must be an http or https URL'],
  [{ TEMPORAL_TLS_SERVER_CA_CERT_PATH: 'no-such.pem' }, 'names no-such.pem, which cannot be read (ENOENT)'],
  [{ TEMPORAL_TLS_CLIENT_CERT_DATA: 'pem' }, 'go together'],
  [{ TEMPORAL_TLS_DISABLE_HOST_VERIFICATION: 'true' }, 'is not supported'],
  [{ TEMPORAL_API_KEY: 'two words' }, /^TEMPORAL_API_KEY must be one word of ASCII\.$/],
])('refuses %j', (env, message) => {
  expect(() => remoteService({ ...address, ...env })).toThrow(message);
});
