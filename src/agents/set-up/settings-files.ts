import { basename, dirname, join } from "node:path";
import { type ParseError, parse as parseJsonc } from "jsonc-parser";
import { parse as parseToml, TomlError } from "smol-toml";
import { isSettings, type Settings } from "../../handoff/settings.ts";
import { decodeUtf8 } from "../../handoff/text.ts";
import { atRealPath } from "../../host/locations.ts";
import { plainBytes } from "../../workspace/hostile-files.ts";

/** The settings in a file, or what is wrong with it. That never quotes the file, which may hold a token. */
export function readSettings(path: string, name: string): Settings | string {
  const bytes = atRealPath(dirname(path), (held) => plainBytes(join(held, basename(path))));
  if (bytes === undefined) return "it cannot be read";
  const text = decodeUtf8(Buffer.from(bytes, "latin1"));
  if (text === undefined) return "it is not UTF-8";
  try {
    if (name.endsWith(".toml")) return parseToml(text);
  } catch (error) {
    return `line ${error instanceof TomlError ? error.line : 1} is not valid TOML`;
  }
  const errors: ParseError[] = [];
  const value = parseJsonc(text, errors, { allowTrailingComma: true, allowEmptyContent: true }) ?? {};
  if (errors[0]) return `line ${text.slice(0, errors[0].offset).split("\n").length} is not valid JSON`;
  return isSettings(value) ? value : "it does not hold an object";
}

/** The part of `settings` that the dotted `keys` name, and which keys were taken and left. */
export function plainPart(settings: Settings, keys: string[]): { plain: Settings; taken: string[]; left: string[] } {
  const [taken, left]: [string[], string[]] = [[], []];
  const partOf = (level: Settings, prefix: string): Settings =>
    Object.fromEntries(
      Object.entries(level).flatMap(([name, value]) => {
        const key = prefix + name;
        if (keys.includes(key) && !name.includes(".")) return taken.push(key) ? [[name, value]] : [];
        if (isSettings(value) && keys.some((listed) => listed.startsWith(`${key}.`)))
          return [[name, partOf(value, `${key}.`)]];
        left.push(key);
        return [];
      }),
    );
  return { plain: partOf(settings, ""), taken, left };
}
