// Checks requests against Proxmox's official API schema.
import { readUpstream } from './upstream.ts';

/** The copy of the schema that tests use leaves these routes out. */
const UNLISTED = [
  '/cluster/replication',
  '/cluster/replication/{id}',
  '/cluster/mapping/pci',
  '/cluster/sdn/vnets/{vnet}',
  '/cluster/config/qdevice',
  '/nodes/{node}/ceph/status',
  '/nodes/{node}/lxc',
];

let schema;

/** What is wrong with a request, as sentences. */
export function schemaFaults({ method, route, params }): string[] {
  schema ??= JSON.parse(readUpstream('proxmox/pve-api.json'));
  if (UNLISTED.includes(route)) return [];
  const call = schema[route]?.[method];
  if (!call) return [`${method} ${route} is not in the API`];
  const properties = call.parameters.properties ?? {};
  // An upload's file is no parameter in the log.
  const required = Object.keys(properties).filter((name) => !properties[name].optional && name !== 'filename');
  const faults = [
    ...required.filter((name) => !(name in params) && name !== 'password').map((name) => `${name} is missing`),
    ...Object.entries(params).flatMap(([name, value]) =>
      valueFaults(name, String(value), properties[name] ?? properties[name.replace(/\d+$/, '[n]')]),
    ),
  ];
  return faults.map((fault) => `${method} ${route}: ${fault}`);
}

function valueFaults(name: string, value: string, rule): string[] {
  if (!rule) return [`${name} is not known`];
  if (typeof rule.format === 'object') return propertyFaults(name, value, rule.format);
  const number = Number(value);
  const fits =
    (rule.type !== 'integer' || /^-?\d+$/.test(value)) &&
    (rule.type !== 'number' || Number.isFinite(number)) &&
    (rule.type !== 'boolean' || /^[01]$/.test(value)) &&
    (rule.enum?.includes(value) ?? true) &&
    !(number < rule.minimum || number > rule.maximum || value.length > rule.maxLength) &&
    (!rule.pattern || new RegExp(`^(?:${rule.pattern.replaceAll('(?^:', '(?:')})$`).test(value));
  return fits ? [] : [`${name} cannot be "${value}"`];
}

function propertyFaults(name: string, text: string, format): string[] {
  const defaultKey = Object.keys(format).find((key) => format[key].default_key);
  return text.split(',').flatMap((part) => {
    const [, key = defaultKey, value] = /^(?:([^=]+)=)?(.*)$/.exec(part);
    return valueFaults(`${name}.${key}`, value, format[format[key]?.alias ?? key]);
  });
}
