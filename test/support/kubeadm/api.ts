// One real kube-apiserver does the work of all a cluster's servers, since each would cost seconds to start.
import { once } from 'node:events';
import { createServer, request } from 'node:https';
import { connect, createServer as createTcpServer } from 'node:net';
import { pipeline } from 'node:stream';
import { findKubeProgram } from '../kube-programs.ts';
import { freePort, startServer } from '../servers.ts';
import { call, fileFlags, pkiFile, sign, type Tls } from './pki.ts';
import type { Seed } from './seed.ts';

export type ApiServer = Awaited<ReturnType<typeof startApiServer>>;

/** `etcdAddress` names a member that works, each time that a connection is made. */
export async function startApiServer(seed: Seed, folder: string, etcdAddress: () => string | undefined) {
  const [own, admin, proxy, etcd] = await Promise.all([
    sign(seed, 'ca', 'CN=kube-apiserver', ['127.0.0.1']),
    sign(seed, 'ca', 'O=system:masters, CN=kubernetes-super-admin'),
    sign(seed, 'front-proxy-ca', 'CN=front-proxy-client'),
    sign(seed, 'etcd/ca', 'CN=kube-apiserver-etcd-client'),
  ]);
  const relay = createTcpServer({ noDelay: true }, (socket) => {
    const host = etcdAddress();
    if (host) pipeline(socket, connect({ host, port: 2379, noDelay: true }), socket, () => socket.destroy());
    else socket.destroy();
  });
  await once(relay.listen(0, '127.0.0.1').unref(), 'listening');
  const port = await freePort();
  const url = `https://127.0.0.1:${port}`;
  const args = [
    ...[`--etcd-servers=https://127.0.0.1:${relay.address().port}`, `--secure-port=${port}`],
    ...['--bind-address=127.0.0.1', '--advertise-address=127.0.0.1', '--endpoint-reconciler-type=none'],
    ...['--authorization-mode=Node,RBAC', '--enable-bootstrap-token-auth', '--allow-privileged'],
    ...['--requestheader-username-headers=X-Remote-User', '--requestheader-group-headers=X-Remote-Group'],
    `--service-cluster-ip-range=${seed.cluster.networking.serviceSubnet}`,
    '--service-account-issuer=https://kubernetes.default.svc.cluster.local',
    // A cache would fill itself again whenever the relay moves to another member.
    '--watch-cache=false',
    ...fileFlags(folder, {
      ...{ 'tls-cert-file': own.cert, 'tls-private-key-file': own.key, 'client-ca-file': own.ca },
      ...{ 'etcd-certfile': etcd.cert, 'etcd-keyfile': etcd.key, 'etcd-cafile': etcd.ca },
      'requestheader-client-ca-file': proxy.ca,
      'service-account-key-file': pkiFile(seed, 'sa.pub'),
      'service-account-signing-key-file': pkiFile(seed, 'sa.key'),
    }),
  ];
  const ask = (method: string, path: string, body?: object) => call(admin, method, url + path, body);
  const isReady = () => ask('GET', '/readyz').then(() => ask('GET', '/api/v1/namespaces/default'));
  const server = await startServer(await findKubeProgram('kube-apiserver'), args, isReady, { GOGC: '400' });
  return {
    ...{ url, ask, proxy: { ...proxy, ca: own.ca } },
    async stop() {
      await server.kill();
      relay.close();
    },
  };
}

/** Port 6443 of an address. It shows one server's certificate, and tells the real API server who the client is. */
export async function listenAsApi(address: string, tls: Tls, { url, proxy }: ApiServer) {
  const server = createServer({ ...tls, requestCert: true, rejectUnauthorized: false }, (incoming, response) => {
    const { method, socket, headers } = incoming;
    // A resumed session counts as authorized even with no certificate.
    const { CN, O = [] } = (socket.authorized && socket.getPeerCertificate().subject) || {};
    const identity = CN
      ? { ...proxy, headers: { ...headers, 'x-remote-user': CN, 'x-remote-group': O } }
      : { ca: proxy.ca, headers };
    const outgoing = request(url + incoming.url, { ...identity, method, servername: '' }, (answer) =>
      pipeline(answer, response.writeHead(answer.statusCode, answer.headers), () => undefined),
    );
    incoming.pipe(outgoing.on('error', () => response.destroy()));
  });
  await once(server.listen(6443, address), 'listening');
  return () => server.close().closeAllConnections();
}
