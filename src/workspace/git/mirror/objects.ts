// Brings the objects that the agent's changes need to the host, and judges them there.
import { GITLINK_MODE } from "../index-entries.ts";
import { asLines, linesOf } from "../run-git.ts";
import type { Side } from "../side/side.ts";
import { OBJECT_ID } from "../state.ts";
import { type Mirror, withExchangeFile } from "./sides.ts";

/** How many failed tries may be spent on telling the bad from the good. */
const MOST_FAILURES = 100;

/** Those of `ids` that fail `test`, found by halving, so that one bad object holds up only what needs it. */
export async function failing(ids: string[], test: (some: string[]) => Promise<boolean>): Promise<Set<string>> {
  const bad = new Set<string>();
  const queue = ids.length > 0 ? [ids] : [];
  for (const some of queue) {
    if (await test(some)) continue;
    const half = some.length >> 1;
    if (half > 0 && queue.length < 2 * MOST_FAILURES) queue.push(some.slice(0, half), some.slice(half));
    else for (const id of some) bad.add(id);
  }
  return bad;
}

/** True once the host has `wants` and everything that they lead to. */
export async function fetchObjects(
  { host, agent, exchange }: Mirror,
  wants: string[],
  haves: string[],
): Promise<boolean> {
  await withExchangeFile(
    exchange,
    async (file) => (await agent("exportPack", { wants, haves, file })) && host("importPack", file),
  );
  // This check alone decides, whatever the agent's side said or sent.
  const promised = (await host("isPartialClone")) ? ["--missing=allow-promisor"] : [];
  const args = ["rev-list", "--objects", "--quiet", ...promised, "--stdin", "--not", "--all"];
  return (await host("ask", { args, input: asLines(wants) })) !== undefined;
}

export interface Described {
  id: string;
  type: string;
}

/** The full ID and the type of each name that the host knows. */
export async function describe(host: Side, names: string[]): Promise<Map<string, Described>> {
  const args = ["cat-file", "--batch-check=%(objectname) %(objecttype)"];
  const lines = names.length > 0 ? linesOf(await host("ask", { args, input: asLines(names) })) : [];
  return new Map(
    lines.flatMap((line, at) => {
      const [id = "", type = ""] = line.split(" ");
      return OBJECT_ID.test(id) && /^(commit|tag|tree|blob)$/.test(type) ? [[names[at] as string, { id, type }]] : [];
    }),
  );
}

/**
 * The paths at which these commits would bring a gitlink: in the history that is new to the host, or by comparison
 * with the commit that the host is on. Undefined if git cannot tell.
 */
export async function gitlinksAddedBy(host: Side, ids: string[], current?: string): Promise<string[] | undefined> {
  const input = asLines(ids);
  const [fresh, tips] = await Promise.all([
    host("ask", { args: ["rev-list", "--stdin", "--not", "--all"], input }),
    host("ask", { args: ["rev-list", "--no-walk", "--stdin"], input }),
  ]);
  if (fresh === undefined || tips === undefined) return undefined;
  const comparisons = [...linesOf(fresh), ...linesOf(tips).map((tip) => (current ? `${tip} ${current}` : tip))];
  const options = ["-r", "-z", "-m", "--root", "--no-renames", "--no-commit-id", "--ignore-submodules=none"];
  const args = ["diff-tree", "--stdin", ...options, "--diff-filter=AT"];
  const fields = (await host("ask", { args, input: asLines(comparisons) }))?.split("\0");
  // The fields take turns: `:OLD_MODE NEW_MODE …`, then the path.
  return fields?.filter((_, at) => at % 2 === 1 && fields[at - 1]?.split(" ")[1] === GITLINK_MODE);
}

/** Every version of every file is carried, since the user's push would fail for want of one. */
export async function fetchLfsFiles({ host, agent, exchange }: Mirror): Promise<void> {
  const ids = await agent("listLfs");
  for (const id of ids.length > 0 ? await host("missingLfs", ids) : [])
    await withExchangeFile(
      exchange,
      async (file) => (await agent("exportLfs", { id, file })) && host("importLfs", { id, file }),
    );
}
