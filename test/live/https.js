// Owes nothing to Slipway's client, so that the two cannot share a mistake.
import { once } from 'node:events';
import { request } from 'node:https';
import { isIP } from 'node:net';
import { text } from 'node:stream/consumers';
import { connect } from 'node:tls';

const SILENCE_MS = 60_000;

/** Resolves to the reply's `data`. An answer other than 200 throws an error that has its `status`. */
export async function callProxmox({ url: base, tokenId, secret, fingerprint }, method, path, params = {}) {
  const form = new URLSearchParams(params).toString();
  const body = method === 'POST' ? form : '';
  const url = new URL(`${base}${path}${form && !body ? `?${form}` : ''}`);
  const headers = {
    host: url.host,
    authorization: `PVEAPIToken=${tokenId}=${secret}`,
    ...(method === 'POST' && { 'content-type': 'application/x-www-form-urlencoded', 'content-length': body.length }),
  };
  const socket = await connectPinned(url, fingerprint);
  try {
    const reply = await new Promise((resolve, reject) =>
      request(url, { method, headers, createConnection: () => socket }, resolve)
        .on('error', reject)
        .end(body),
    );
    const { statusCode: status, statusMessage } = reply;
    const answer = await text(reply);
    if (status === 200) return JSON.parse(answer).data;
    throw Object.assign(new Error(`${method} ${path}: ${status} ${statusMessage} ${answer.slice(0, 200)}`), { status });
  } finally {
    socket.destroy();
  }
}

/** No request exists until the certificate has matched, so the token cannot reach a stranger. */
async function connectPinned({ hostname, port }, fingerprint) {
  const host = hostname.replace(/^\[|\]$/g, '');
  const servername = isIP(host) ? undefined : host;
  const socket = connect({ host, port: Number(port || 443), servername, rejectUnauthorized: false });
  socket.setTimeout(SILENCE_MS, () => socket.destroy(new Error(`Proxmox was silent for ${SILENCE_MS / 1000} s.`)));
  await once(socket, 'secureConnect');
  const shown = socket.getPeerCertificate().fingerprint256;
  if (shown === fingerprint) return socket;
  socket.destroy();
  throw new Error(`The certificate's SHA-256 is ${shown}, not PROXMOX_FINGERPRINT. The token was not sent.`);
}
