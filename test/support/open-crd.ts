/** Stands in for a CRD that is not at hand, and takes any field. */
export function openCrd(apiVersion: string, kind: string, scope = 'Namespaced') {
  const [[group, name], plural] = [apiVersion.split('/'), kind.toLowerCase().replace(/s$/, 'se') + 's'];
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name, served: true, storage: true, schema, subresources: { status: {} } }];
  return {
    ...{ apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' },
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope, names: { kind, plural }, versions },
  };
}
