// The user's own git settings, as files for the agent's home.
import { homedir } from "node:os";
import { join } from "node:path";
import { INSIDE } from "../../handoff/container.ts";
import { resolveWithHome, xdgHome } from "../../host/locations.ts";
import { fromBytes } from "../bytes.ts";
import { plainBytes } from "../hostile-files.ts";
import type { Survey } from "../survey.ts";
import { isSameValues } from "./mirror/remotes.ts";
import { plainSettings } from "./plain-settings.ts";
import { formatSettings, isTrue, lastValue, type Setting, type Values } from "./settings.ts";

export interface HomeSettings {
  /** For the agent's ~/.gitconfig. */
  text: string;
  /** The files that it names, by path under the home. */
  files: Record<string, string>;
  /** Whether the user signs commits, which the agent cannot. */
  isSigning: boolean;
}

const FILE_SETTINGS = { "core.excludesfile": "ignore", "core.attributesfile": "attributes" };

/** `includeIf` has been applied on the host, for each repository. What differs between them is included by path. */
export function homeSettings({ checkouts, outside, reach }: Survey): HomeSettings {
  const files: Record<string, string> = {};
  const inHome = (kind: string, text: string): string => {
    const known = Object.keys(files).find((path) => path.includes(kind) && files[path] === text);
    const path = known ?? `.config/git/${kind}-${Object.keys(files).length}`;
    files[path] = text;
    return join(INSIDE.home, path);
  };
  const usersOf = (all: Setting[], workTree: string, isForeign: boolean): Values => {
    const own = all.filter(({ scope }) => scope === "system" || scope === "global");
    const values = plainSettings(own, all);
    // Hooks elsewhere on the host are not in the container, and naming them would turn the repository's off.
    if (/^[/~]/.test(values["core.hookspath"]?.at(-1) ?? "")) delete values["core.hookspath"];
    for (const [key, kind] of Object.entries(FILE_SETTINGS)) {
      const named = lastValue(isForeign ? own : all, key) ?? join(xdgHome("CONFIG"), "git", kind);
      const { path } = reach.follow(resolveWithHome(workTree, named));
      // One among the working files is read there by the agent's own git, since it could be a link to anything.
      const bytes = reach.isMounted(path) ? undefined : plainBytes(path);
      if (bytes !== undefined || reach.isMounted(path))
        values[key] = [bytes === undefined ? path : inHome(kind, fromBytes(bytes))];
    }
    const { GIT_AUTHOR_NAME: name, GIT_AUTHOR_EMAIL: email } = process.env;
    return { ...values, ...(name && { "user.name": [name] }), ...(email && { "user.email": [email] }) };
  };
  const each = checkouts.map(({ repository, name, workTree, settings }) => ({
    gitDirectory: join(repository.commonDirectory, name),
    values: usersOf(settings, workTree ?? repository.commonDirectory, repository.isForeign),
  }));
  const lists = [...(outside ? [usersOf(outside, homedir(), false)] : []), ...each.map(({ values }) => values)];
  const isCommon = (key: string): boolean => lists.every((values) => isSameValues(values[key], lists[0]?.[key]));
  const partOf = (values: Values, isWanted: (key: string) => boolean): Values =>
    Object.fromEntries(Object.entries(values).filter(([key]) => isWanted(key)));
  // What holds outside any repository is also the default for those that the agent makes.
  const common = partOf(lists[0] ?? {}, (key) => isCommon(key) || lists.every((values) => key in values));
  const includes = each.flatMap(({ gitDirectory, values }) => {
    const text = formatSettings(partOf(values, (key) => !isSameValues(values[key], common[key])));
    const pattern = gitDirectory.replace(/[*?[\\]/g, "\\$&").replaceAll("\n", "?");
    return text ? [[`includeif.gitdir:${pattern}.path`, [inHome("settings", text)]]] : [];
  });
  const everywhere = [outside ?? [], ...checkouts.map(({ settings }) => settings)];
  return {
    text: formatSettings(common) + formatSettings(Object.fromEntries(includes)),
    files,
    isSigning: checkouts.length > 0 && everywhere.some((settings) => isTrue(lastValue(settings, "commit.gpgsign"))),
  };
}
