// Where the agents keep their files on the host.
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import { entryAt } from "../../host/files.ts";
import { realPath, xdgHome } from "../../host/locations.ts";
import { AGENTS } from "../agents.ts";
import { type SetUpList, SHARED_SKILLS } from "./lists.ts";

const XDG_PREFIXES = { ".config/": "CONFIG", ".local/share/": "DATA", ".local/state/": "STATE" } as const;

function underHome(path: string): string {
  const [prefix, kind] = Object.entries(XDG_PREFIXES).find(([start]) => path.startsWith(start)) ?? [];
  return prefix && kind ? join(xdgHome(kind), path.slice(prefix.length)) : join(homedir(), path);
}

export function hostDirectoryOf({ directory, variable = "" }: SetUpList): string {
  const chosen = process.env[variable] ?? "";
  return isAbsolute(chosen) ? chosen : underHome(directory);
}

const everyList = (): SetUpList[] => [...AGENTS.values()].flatMap(({ setUp }) => setUp ?? []);

/** Each can hold a login or reaches every sandbox, so no mount may overlap one. */
export function agentsOwnPaths(): string[] {
  const usual = [...AGENTS.values()]
    .flatMap(({ state }) => state)
    .flatMap((path) => [join(homedir(), path), underHome(path)]);
  // Its links are followed as the user's own. If it is itself a link, its target is an ordinary directory.
  const shared = [hostDirectoryOf(SHARED_SKILLS)].filter((path) => !entryAt(path)?.isSymbolicLink());
  return [...new Set([...usual, ...shared, join(homedir(), ".claude.json"), ...everyList().map(hostDirectoryOf)])];
}

/** The parts of those that some agent may be given. One agent's instructions are often a link to another's. */
export function listedPaths(): string[] {
  return [...everyList(), SHARED_SKILLS].flatMap((list) =>
    list.items.map((item) => join(realPath(hostDirectoryOf(list)), item)),
  );
}
