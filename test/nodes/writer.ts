import { request } from 'node:https';
import { setTimeout as pause } from 'node:timers/promises';
import { KubeConfig } from '@kubernetes/client-node';

/** Makes ConfigMaps in the namespace `default`, one after the other, until it is stopped. */
export function startWriter(kubeconfig: string) {
  const config = new KubeConfig();
  config.loadFromFile(kubeconfig);
  const acknowledged: string[] = [];
  let [isStopped, lastAt, longestGapMs] = [false, Date.now(), 0];

  async function create(name: string) {
    const options = { method: 'POST', headers: { 'content-type': 'application/json' } };
    await config.applyToHTTPSOptions(options);
    const url = `${config.getCurrentCluster().server}/api/v1/namespaces/default/configmaps`;
    return new Promise((done) =>
      request(url, { ...options, signal: AbortSignal.timeout(2000) }, (answer) => done(answer.resume().statusCode))
        .on('error', done)
        .end(JSON.stringify({ metadata: { name, labels: { by: 'writer' } } })),
    );
  }

  const writing = (async () => {
    for (let number = 0; !isStopped; number++) {
      const isWritten = (await create(`write-${number}`)) === 201;
      longestGapMs = Math.max(longestGapMs, Date.now() - lastAt);
      if (isWritten) [lastAt] = [Date.now(), acknowledged.push(`write-${number}`)];
      await pause(200);
    }
  })();

  return async function stop() {
    isStopped = true;
    await writing;
    return { acknowledged, longestGapMs };
  };
}
