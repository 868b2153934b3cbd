/** A kind of the tests' own. Its status prunes unknown fields and defaults `mode`. */
export function widgetCrd(kind: string, { subresource = true } = {}) {
  const plural = `${kind.toLowerCase()}s`;
  const anything = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
  const status = {
    type: 'object',
    properties: {
      phase: { type: 'string' },
      mode: { type: 'string', default: 'auto' },
      count: { type: 'integer' },
      observedGeneration: { type: 'integer' },
      conditions: { type: 'array', items: anything },
    },
  };
  const spec = { type: 'object', properties: { size: { type: 'integer' } } };
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec, status } } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.example.test` },
    spec: {
      ...{ group: 'example.test', scope: 'Namespaced', names: { kind, plural } },
      versions: [{ name: 'v1', served: true, storage: true, schema, subresources: subresource ? { status: {} } : {} }],
    },
  };
}

export function widget(kind: string, name: string, metadata = {}) {
  return {
    apiVersion: 'example.test/v1',
    kind,
    metadata: { namespace: 'default', name, ...metadata },
    spec: { size: 1 },
  };
}

export function roleFor(name: string, resources: string[], verbs: string[]) {
  const rules = [{ apiGroups: ['example.test'], resources, verbs }];
  return { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name }, rules };
}
