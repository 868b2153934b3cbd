// The names that histories, users' programs and stored objects rely on.
import { readdirSync, readFileSync } from 'node:fs';
import ts from 'typescript';
import { LIBRARY_ENTRY, productSource } from './adapter.ts';

const matches = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, word]) => word);

/** Such as `value Slipway`, `type Plan` and `Slipway.apply`. */
export function libraryExports() {
  const { config } = ts.readConfigFile('tsconfig.json', ts.sys.readFile);
  const program = ts.createProgram([LIBRARY_ENTRY], ts.parseJsonConfigFileContent(config, ts.sys, '.').options);
  const checker = program.getTypeChecker();
  const entry = checker.getSymbolAtLocation(program.getSourceFile(LIBRARY_ENTRY));
  return checker.getExportsOfModule(entry).flatMap((exported) => {
    const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
    const isValue = symbol.flags & ts.SymbolFlags.Value && !exported.declarations.some(ts.isTypeOnlyExportDeclaration);
    const members = checker.getPropertiesOfType(checker.getDeclaredTypeOfSymbol(symbol)).map(({ name }) => name);
    return [
      `${isValue ? 'value' : 'type'} ${exported.name}`,
      ...members.filter((name) => !name.startsWith('#')).map((name) => `${exported.name}.${name}`),
    ];
  });
}

/** Many codes are in no table, so all that can be checked is that the source still has them as strings. */
export const quotedWords = () => matches(productSource(), /['"`]([\w./-]+)(?=['"`])/g);

/** Those worth keeping: reasons, phases and kinds that the docs name, other reasons, and our annotations. */
export function publicCodes() {
  const pages = readdirSync('docs').filter((name) => name.endsWith('.md'));
  const docs = pages.map((name) => readFileSync(`docs/${name}`, 'utf8')).join('\n');
  const codes = [
    ...matches(docs, /`([A-Z][a-z]\w+)`/g),
    ...matches(productSource(), /(?:reason[: =]+|working\()'(\w+)'/g),
  ];
  return quotedWords().filter((word) => codes.includes(word) || /^slipway\/|qemu-scheduler\//.test(word));
}
