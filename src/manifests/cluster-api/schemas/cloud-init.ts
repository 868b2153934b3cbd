import { z } from 'zod';
import { count, flag, text, texts } from './fields.ts';

const user = z.strictObject({
  name: z.string().describe('The login name.'),
  uid: count('The numeric id.'),
  expiredate: z
    .string()
    .regex(/^\d{4}-(0[1-9]|1[012])-(0[1-9]|[12]\d|3[01])$/, 'must be a date such as 2030-12-31.')
    .optional()
    .describe('The day on which the account is disabled.'),
  gecos: text('The full name.'),
  homedir: z.string().regex(/^\/.+/, 'must be an absolute path.').optional().describe('The home directory.'),
  primary_group: text('The primary group.'),
  groups: texts('Further groups.'),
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
  ssh_authorized_keys: texts('SSH public keys that may log in.'),
  ssh_redirect_user: flag('Tell SSH clients to log in as the default user instead.'),
  sudo: texts('sudoers rules.'),
  system: flag('Make a system account.'),
  snapuser: text('The e-mail address of a Snap Store account.'),
  shell: text('The login shell.'),
});

const file = z.strictObject({
  path: text('Where to write.'),
  content: text('What to write.'),
  encoding: text('How the content is encoded, such as b64.'),
  owner: text('user:group.'),
  permissions: text('The mode in octal, such as "0640".'),
  defer: flag('Write it after users and packages are set up.'),
  append: flag('Add to the file rather than replace it.'),
});

const hostKeys = Object.fromEntries(
  ['rsa', 'dsa', 'ecdsa', 'ed25519'].flatMap((type) =>
    ['private', 'public'].map((half) => [`${type}_${half}`, text(`The ${half} ${type} host key.`)]),
  ),
);

/** It is loose, since cloud-init's other top-level keys pass through as they are. */
export const cloudInitUserSchema = z
  .looseObject({
    bootcmd: texts('Commands to run early in every boot.'),
    runCmd: texts("Commands to run once, before the bootstrap data's."),
    writeFiles: z.array(file).optional().describe('Files to write.'),
    packages: texts('Packages to install.'),
    package_update: flag('Update the package index.'),
    package_upgrade: flag('Upgrade the installed packages.'),
    ca_certs: z
      .strictObject({ remove_defaults: flag("Drop the image's own."), trusted: texts('PEM certificates to add.') })
      .optional()
      .describe('The certificate authorities that the guest trusts.'),
    manage_etc_hosts: flag('Write /etc/hosts at every boot.'),
    user: text("The default user's name."),
    password: text("The default user's password."),
    chpasswd: z
      .strictObject({ expire: text('"true" or "false": whether it must be changed at the first login.') })
      .optional()
      .describe('Rules for the password.'),
    users: z.array(user).optional().describe('Users to add.'),
    ssh: z
      .strictObject({ emit_keys_to_console: flag('Print the public host keys on the console.') })
      .optional()
      .describe('SSH settings.'),
    ssh_authorized_keys: texts('SSH public keys that may log in as the default user.'),
    ssh_keys: z.strictObject(hostKeys).optional().describe('SSH host keys.'),
    ssh_pwauth: flag('Allow SSH logins by password.'),
    no_ssh_fingerprints: flag('Print no fingerprints of authorized keys on the console.'),
  })
  .describe("cloud-config, with cloud-init's own key names but for runCmd and writeFiles.");

export const cloudInitSchema = z
  .strictObject({ user: cloudInitUserSchema.optional() })
  .describe('Additions that reach the guest beside the bootstrap data.');
