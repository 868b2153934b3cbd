/** The `sh` blocks of a Markdown page, as lines, without the sections whose headings `skip` matches. */
export function shellLinesOf(markdown: string, skip = /$^/) {
  const sections = markdown.split(/^(?=#+ )/m).filter((section) => !skip.test(section.split('\n')[0]));
  const blocks = [...sections.join('').matchAll(/```sh\n(.*?)```/gs)];
  return blocks.flatMap(([, block]) => block.split('\n').map((line) => line.trim())).filter(Boolean);
}

/** What each user and token holds on each path after these lines. Other commands than `pveum` are passed over. */
export function aclsAfter(lines: string[]) {
  const roles = new Map<string, string[]>();
  const acls: Record<string, Record<string, string[]>> = {};
  for (const line of lines) {
    const words = line.split(/\s+/).map((word) => word.replace(/^'(.*)'$/, '$1'));
    const [program, noun, verb, subject] = words;
    const valuesOf = (flag: string) => (words.includes(flag) ? words[words.indexOf(flag) + 1].split(',') : []);
    if (program === 'pveum' && noun === 'role') roles.set(subject, valuesOf('--privs'));
    if (program !== 'pveum' || noun !== 'acl') continue;
    for (const holder of [...valuesOf('--users'), ...valuesOf('--tokens')]) {
      const acl = (acls[holder] ??= {});
      if (verb === 'delete') {
        delete acl[subject];
        continue;
      }
      acl[subject] = [
        ...new Set([...(acl[subject] ?? []), ...valuesOf('--roles').flatMap((role) => roles.get(role)!)]),
      ];
    }
  }
  return acls;
}

/** The storages of a fresh installation, and those that the `pvesm add` lines add. */
export function storagesAfter(lines: string[]) {
  const added = lines.flatMap((line) => {
    const [, type, name, content] = /^pvesm add (\w+) (\S+) .*--content (\S+)/.exec(line) ?? [];
    return name ? [{ name, type, content: content.split(',') }] : [];
  });
  return [
    { name: 'local', type: 'dir', content: ['iso', 'vztmpl', 'backup', 'import'] },
    { name: 'local-lvm', type: 'lvmthin', content: ['images', 'rootdir'] },
    ...new Map(added.map((storage) => [storage.name, storage])).values(),
  ];
}
