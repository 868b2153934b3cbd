import { INFRASTRUCTURE_GROUP, INFRASTRUCTURE_VERSION } from '../cluster-api/kinds.ts';
import { pluginConfigSchema } from '../cluster-api/plugin-config.ts';
import { metadataSchema, objectOf } from '../objects.ts';
import { toJsonSchema, type JsonSchema } from './json-schema.ts';
import { RESOURCES, type CustomResource } from './resources.ts';

// Draft 7 is the newest that every editor knows.
const $schema = 'http://json-schema.org/draft-07/schema#';

/** For a file of many documents: each Proxmox kind is checked, and other kinds are let through. */
export function manifestSchema(): object {
  return {
    $schema,
    title: 'Slipway manifest',
    type: ['object', 'null'],
    required: ['apiVersion', 'kind'],
    properties: { kind: { type: 'string', examples: RESOURCES.map(({ kind }) => kind) } },
    allOf: RESOURCES.map((resource) => ({
      if: { type: 'object', required: ['kind'], properties: { kind: { const: resource.kind } } },
      then: objectSchema(resource),
    })),
  };
}

function objectSchema({ spec }: CustomResource): JsonSchema {
  const schema = toJsonSchema(objectOf({ spec }));
  return {
    ...schema,
    required: ['metadata', 'spec'],
    properties: {
      ...schema.properties,
      apiVersion: { const: `${INFRASTRUCTURE_GROUP}/${INFRASTRUCTURE_VERSION}` },
      metadata: toJsonSchema(metadataSchema),
    },
  };
}

export function pluginConfigJsonSchema(): object {
  return { $schema, title: 'Scheduler plugin config', ...toJsonSchema(pluginConfigSchema) };
}
