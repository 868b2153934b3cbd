import { z } from 'zod';
import { either } from '../../shape.ts';
import { count, flag, text, texts } from './fields.ts';

const [word, words, mapping] = [z.string(), z.array(z.string()), z.looseObject({})];

const accountFields = {
  name: text('The login name.'),
  uid: count('The numeric id.'),
  expiredate: z
    .string()
    .regex(/^\d{4}-(0[1-9]|1[012])-(0[1-9]|[12]\d|3[01])$/, 'must be a date such as 2030-12-31.')
    .optional()
    .describe('The day on which the account is disabled.'),
  gecos: text('The full name.'),
  homedir: z.string().regex(/^\/.+/, 'must be an absolute path.').optional().describe('The home directory.'),
  primary_group: text('The primary group.'),
  groups: either(words, word, mapping).optional().describe('Further groups, as a list or separated by commas.'),
  create_groups: flag('Make those of the groups that are missing.'),
  selinux_user: text('The SELinux user.'),
  lock_passwd: flag('Forbid logging in by password. cloud-init takes it as true if it is not given.'),
  inactive: count('Days from the expiry of the password until the account is disabled.'),
  passwd: text('The hash of a password, set only if the user is new.'),
  hashed_passwd: text('The hash of a password, set even if the user exists.'),
  plain_text_passwd: text('A password in the clear.'),
  no_create_home: flag('Make no home directory.'),
  no_user_group: flag("Make no group of the user's name."),
  no_log_init: flag('Leave the user out of lastlog and faillog.'),
  ssh_import_id: texts('Accounts to import SSH keys from.'),
  ssh_authorized_keys: either(words, word).optional().describe('SSH public keys that may log in.'),
  ssh_redirect_user: flag('Tell SSH clients to log in as the default user instead.'),
  sudo: either(words, word, z.literal(false)).optional().describe('A sudoers rule, or several.'),
  doas: texts('doas rules.'),
  system: flag('Make a system account.'),
  snapuser: text('The e-mail address of a Snap Store account.'),
  shell: text('The login shell.'),
};

/** cloud-init also takes each of these keys with hyphens. */
const account = z.strictObject({
  ...accountFields,
  ...(Object.fromEntries(
    Object.entries(accountFields).map(([key, field]) => [key.replaceAll('_', '-'), field]),
  ) as object),
});

const file = z.strictObject({
  path: text('Where to write.'),
  content: text('What to write.'),
  source: z
    .strictObject({ uri: word.describe('Its URL.'), headers: mapping.optional().describe('Headers to send.') })
    .optional()
    .describe('Where the guest fetches the content from.'),
  encoding: text('How the content is encoded, such as b64.'),
  owner: text('user:group.'),
  permissions: text('The mode in octal, such as "0640".'),
  defer: flag('Write it after users and packages are set up.'),
  append: flag('Add to the file rather than replace it.'),
});

const commands = z.array(either(word, words)).optional();
const files = z.array(file).optional();

const hostKeys = Object.fromEntries(
  ['rsa', 'dsa', 'ecdsa', 'ed25519'].flatMap((type) =>
    ['private', 'public', 'certificate'].map((part) => [
      `${type}_${part}`,
      text(`The ${part} part of the ${type} host key.`),
    ]),
  ),
);

/** It is loose, since cloud-init's other top-level keys pass through as they are. */
export const cloudInitUserSchema = z
  .looseObject(
    {
      bootcmd: commands.describe('Commands to run early in every boot, each as text or as a list of words.'),
      runcmd: commands.describe("Commands to run once, before the bootstrap data's."),
      runCmd: commands.describe("CAPPX's name for runcmd."),
      write_files: files.describe('Files to write.'),
      writeFiles: files.describe("CAPPX's name for write_files."),
      packages: z
        .array(either(word, words, mapping))
        .optional()
        .describe('Packages to install.'),
      package_update: flag('Update the package index.'),
      package_upgrade: flag('Upgrade the installed packages.'),
      ca_certs: z
        .strictObject({
          remove_defaults: flag("Drop the image's own."),
          'remove-defaults': flag('An older name for remove_defaults.'),
          trusted: texts('PEM certificates to add.'),
        })
        .optional()
        .describe('The certificate authorities that the guest trusts.'),
      manage_etc_hosts: either(z.boolean(), z.enum(['localhost', 'template']))
        .optional()
        .describe('Write /etc/hosts at every boot; with localhost, only its own entry.'),
      user: either(word, account).optional().describe("The default user's name, or its settings."),
      password: text("The default user's password."),
      chpasswd: z
        .strictObject({
          expire: either(word, z.boolean()).optional().describe('Whether they must be changed at the first login.'),
          users: z
            .array(
              z.strictObject({
                name: word.describe('The login name.'),
                password: text('The password, or its hash.'),
                type: z.enum(['hash', 'text', 'RANDOM']).optional().describe('What the password is. Default: hash.'),
              }),
            )
            .optional()
            .describe('Passwords to set.'),
          list: either(word, words).optional().describe('The same as name:password, for older cloud-init.'),
        })
        .optional()
        .describe('Passwords, and rules for them.'),
      users: either(z.array(either(account, word, words)), word, mapping)
        .optional()
        .describe("Users to add; `default` is the image's own."),
      ssh: z
        .strictObject({ emit_keys_to_console: flag('Print the public host keys on the console.') })
        .optional()
        .describe('SSH settings.'),
      ssh_authorized_keys: texts('SSH public keys that may log in as the default user.'),
      ssh_keys: z.strictObject(hostKeys).optional().describe('SSH host keys.'),
      ssh_pwauth: either(z.boolean(), z.literal('unchanged')).optional().describe('Allow SSH logins by password.'),
      no_ssh_fingerprints: flag('Print no fingerprints of authorized keys on the console.'),
    },
    'must be a mapping. Paste the cloud-config below it with no "|" or quotes, or use slipway/from-file on a Secret.',
  )
  .describe('cloud-config, as cloud-init takes it.');

export const cloudInitSchema = z
  .strictObject({ user: cloudInitUserSchema.optional() })
  .describe('Additions that reach the guest beside the bootstrap data.');
