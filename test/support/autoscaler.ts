// Calls `slipway server` as cluster-autoscaler does, with the files of the Secret that Slipway gives that.
import { credentials, loadPackageDefinition } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { promisify } from 'node:util';

const definition = loadSync('deploy/autoscaler.proto', { defaults: true, enums: String, longs: Number });
const { CloudProvider } = loadPackageDefinition(definition).clusterautoscaler.cloudprovider.v1.externalgrpc;

export const AUTOSCALER_CALLS = Object.keys(CloudProvider.service);

export function autoscalerWith(files: Record<string, string>) {
  const [ca, key, cert] = ['server.crt', 'tls.key', 'tls.crt'].map((name) => files[name] && Buffer.from(files[name]));
  const { address } = JSON.parse(files['cloud-config']);
  // Node warns of an address as the server's name.
  const options = { 'grpc.enable_http_proxy': 0, 'grpc.ssl_target_name_override': 'localhost' };
  return async (call: string, request = {}) => {
    const client = new CloudProvider(address, credentials.createSsl(ca, key, cert), options);
    return promisify(client[call].bind(client))(request).finally(() => client.close());
  };
}
