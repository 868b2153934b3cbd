/** Values that could have worked, for the fields where any text or number would not. */
const WORKING = {
  url: ['https://images.example/a.img', 'ftp://images.example/a.vdi', 'images.example/a.iso'],
  disk: ['50G', '+10G', '1.5T', '10737418240'],
  bridge: ['vmbr1', 'vmbr0.20', 'vmbr0v20'],
  rate: ['10', '10.', '0.5', '.5'],
  trunks: [1, 4094],
  tags: ['a', 'a;b'],
  vmGenerationID: ['0', '1', '0b8f3c1e-1111-2222-3333-444455556666'],
  homedir: ['/home/ops'],
  // CAPPX's pattern rejects every date.
  expiredate: [],
};

/** The smallest value that an OpenAPI schema accepts, and then one for each field, choice and bound in it. */
export function samplesOf(schema, name = '') {
  if (schema.type === 'array') return samplesOf(schema.items, name).map((item) => [item]);
  if (name in WORKING) return WORKING[name];
  if (schema.enum) return schema.enum;
  if (schema.type === 'boolean') return [true, false];
  if (schema.type === 'string') return ['text', ''];
  if (schema.type === 'integer') return [schema.minimum ?? 0, schema.maximum ?? 64];
  if (!schema.properties) return [{ key: 'text' }];
  const fields = Object.entries(schema.properties).map(([key, field]) => [key, samplesOf(field, key)]);
  const required = fields.filter(([key]) => schema.required?.includes(key));
  const least = Object.fromEntries(required.map(([key, values]) => [key, values[0]]));
  return [least, ...fields.flatMap(([key, values]) => values.map((value) => ({ ...least, [key]: value })))];
}
