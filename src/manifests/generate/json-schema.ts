import { z } from 'zod';

export type JsonSchema = z.core.JSONSchema.JSONSchema;

/** What may be written, so a field with a default is optional. `adjust` may change each node in place. */
export function toJsonSchema(schema: z.ZodType, adjust?: (node: JsonSchema) => void): JsonSchema {
  const { $schema, ...converted } = z.toJSONSchema(schema, {
    target: 'draft-7',
    io: 'input',
    override: ({ jsonSchema }) => {
      tidy(jsonSchema);
      adjust?.(jsonSchema);
    },
  });
  return converted;
}

/** Drops what only restates the limits of JavaScript or JSON. */
function tidy(node: JsonSchema): void {
  if (node.minimum === Number.MIN_SAFE_INTEGER) delete node.minimum;
  if (node.maximum === Number.MAX_SAFE_INTEGER) delete node.maximum;
  if (node.enum?.every(Number.isInteger)) node.type = 'integer';
  delete node.propertyNames;
}
