// What only ever goes from the host's git directory to the agent's.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { filesIn } from "../../../host/files.ts";
import { realPath } from "../../../host/locations.ts";
import { toBytes } from "../../bytes.ts";
import { plainBytes } from "../../hostile-files.ts";
import { gitFileOf } from "../layout.ts";
import { plainSettings, withoutSignIns } from "../plain-settings.ts";
import { linesOf } from "../run-git.ts";
import { formatSettings, type Setting, type Values } from "../settings.ts";
import { isBranch } from "../state.ts";
import type { Place } from "./place.ts";
import { readHead } from "./read.ts";

export interface Given {
  /** The repository's own plain settings. */
  settings: Values;
  /** By path in the git directory. */
  files: Record<string, string>;
}

export const headFile = (head: string): string => (isBranch(head) ? `ref: ${head}\n` : `${head}\n`);

const REFLOG_LINES = 200;

export async function readGiven(place: Place): Promise<Given> {
  const files: Record<string, string> = {};
  const copy = (path: string): void => {
    const bytes = plainBytes(realPath(place.path(path)));
    if (bytes !== undefined) files[path] = bytes;
  };
  const plainIn = async (scope: string, checkout?: string): Promise<Values> => {
    const all: Setting[] = (await place.settings(checkout)) ?? [];
    return plainSettings(
      all.filter((setting) => setting.scope === scope),
      all,
    );
  };
  for (const path of ["info/exclude", "info/attributes", "shallow"]) copy(path);

  for (const checkout of [".", ...filesIn(place.path("worktrees")).map((name) => `worktrees/${name}`)]) {
    const isMirrored = checkout in place.spec.workTrees;
    // The agent's git knows of the work trees that it cannot see, so that it leaves their branches alone.
    const head = isMirrored ? undefined : await readHead(place, checkout);
    // Its name is one that git would not pick, so it takes no worktree of the agent's over, and cannot be worked in.
    const shown = head && checkout !== "." ? `${checkout}.on-the-host` : checkout;
    if (head) files[join(shown, "HEAD")] = headFile(head);
    if (checkout !== "." && (head || isMirrored)) {
      files[join(shown, "commondir")] = "../..\n";
      files[join(shown, "gitdir")] = toBytes(`${gitFileOf(place.path(checkout))}\n`);
      if (head)
        files[join(shown, "locked")] = "it is the user's, and was not there at launch or is outside this sandbox\n";
    }
    if (!isMirrored && checkout !== ".") continue;
    copy(join(checkout, "info/sparse-checkout"));
    const own = formatSettings(await plainIn("worktree", checkout));
    if (own) files[join(checkout, "config.worktree")] = toBytes(own);
  }
  return { settings: await plainIn("local"), files };
}

/** The end of HEAD's reflog, for `git switch -` and `git reflog`. `git pull URL` writes its URL there. */
export function readReflog(place: Place, checkout: string): string {
  try {
    const lines = linesOf(readFileSync(place.path(checkout, "logs/HEAD"), "latin1")).slice(-REFLOG_LINES);
    return lines.map((line) => `${withoutSignIns(line)}\n`).join("");
  } catch {
    return "";
  }
}
