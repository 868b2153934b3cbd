// Rewrites our cluster template for Cluster API 1.10 and older. It edits the documents, so that variables keep their quotes.
import { parseAllDocuments, visit } from 'yaml';

export function toV1beta1(text) {
  const documents = parseAllDocuments(text);
  for (const document of documents) {
    document.set('apiVersion', document.get('apiVersion').replace('v1beta2', 'v1beta1'));
    visit(document, {
      Pair(_, pair) {
        if (pair.key.value === 'apiGroup') {
          pair.key.value = 'apiVersion';
          pair.value.value += '/v1beta1';
        } else if (pair.key.value === 'kubeletExtraArgs') {
          const args = pair.value.toJSON().map(({ name, value }) => [name, value]);
          pair.value = document.createNode(Object.fromEntries(args));
        }
      },
    });
    const spec = document.get('spec');
    if (document.get('kind') === 'KubeadmControlPlane')
      spec.set('machineTemplate', spec.getIn(['machineTemplate', 'spec']));
    if (document.get('kind') === 'MachineHealthCheck') flattenHealthCheck(spec);
  }
  return documents.map((document) => document.toString({ lineWidth: 0 })).join('');
}

function flattenHealthCheck(spec) {
  const { checks, remediation } = spec.toJSON();
  for (const field of ['checks', 'remediation']) spec.delete(field);
  spec.set('nodeStartupTimeout', `${checks.nodeStartupTimeoutSeconds}s`);
  spec.set(
    'unhealthyConditions',
    checks.unhealthyNodeConditions.map(({ timeoutSeconds, ...rest }) => ({ ...rest, timeout: `${timeoutSeconds}s` })),
  );
  spec.set('maxUnhealthy', remediation.triggerIf.unhealthyLessThanOrEqualTo);
}
