// Decides which of the agent's changes the host may take now.
import { exactlyFromBytes } from "../../bytes.ts";
import { GITLINK_MODE, type IndexEntry, parseEntry } from "../index-entries.ts";
import { type CheckoutChange, commitOf, isBranch, OBJECT_ID, STASH } from "../state.ts";
import { commitsIn, unsafeStateFile } from "../state-files.ts";
import { type Held, type Hold, skippedIn } from "./changes.ts";
import { describe, failing, fetchLfsFiles, fetchObjects, gitlinksAddedBy } from "./objects.ts";
import type { Resolution, Sides } from "./resolve.ts";
import type { Mirror } from "./sides.ts";

/** An object that `item` cannot cross without. `type` is what it must be, if that matters. */
export interface Need {
  item: string;
  id: string;
  type?: "commit" | "commit or tag" | "blob";
}

/** Returns what must wait. `more` are needed for other reasons than a change, such as being kept. */
export async function admit(mirror: Mirror, resolution: Resolution, sides: Sides, more: Need[]): Promise<Held> {
  const { changes, overruled } = resolution;
  const rule = mirror.gitlinkRule();
  const held: Held = new Map();
  const forRef = (item: string, id: string): Need => ({
    item,
    id,
    type: item.startsWith("refs/heads/") || !item.startsWith("refs/") ? "commit" : undefined,
  });
  const needs: Need[] = [
    ...more,
    ...changes.refs.flatMap(({ name, to }) => (to ? forRef(name, to) : [])),
    ...overruled.map(({ name, id }) => forRef(name, id)),
    ...changes.stash.add.map(({ id }): Need => ({ item: STASH, id, type: "commit" })),
  ];
  for (const change of changes.checkouts) {
    const hold = objectionTo(change, sides, rule);
    if (hold) held.set(change.name, hold);
    else for (const need of await needsOf(change, sides, mirror)) needs.push(need);
  }
  for (const [item, hold] of await judge(mirror, needs, sides, rule)) held.set(item, hold);
  return held;
}

type Rule = ReturnType<Mirror["gitlinkRule"]>;

function objectionTo({ name, stateFiles, entries }: CheckoutChange, { host }: Sides, rule: Rule): Hold | undefined {
  const file = stateFiles && unsafeStateFile(stateFiles, host.checkouts[name]?.stateFiles ?? {});
  if (file) return { kind: "operation", file };
  const parsed = entries.flatMap(([, lines]) => lines.map(parseEntry));
  if (parsed.includes(undefined)) return { kind: "objects" };
  // No mount can guard a path that is not UTF-8, in this run or a later one.
  const isUnguarded = ({ mode, path }: IndexEntry): boolean =>
    mode === GITLINK_MODE && (exactlyFromBytes(path) === undefined || rule?.(name, path) === false);
  return (parsed as IndexEntry[]).some(isUnguarded) ? { kind: "gitlink" } : undefined;
}

async function needsOf(change: CheckoutChange, { host, agent }: Sides, mirror: Mirror): Promise<Need[]> {
  const { name: item, head, stateFiles = {}, entries } = change;
  const known = new Set(commitsIn(host.checkouts[item]?.stateFiles ?? {}));
  // A switch to a branch that the host has brings no objects, but can bring a gitlink.
  const commit = head && (isBranch(head) ? commitOf(head, agent.refs) : head);
  // MERGE_HEAD holds a tag's own ID when a tag is merged.
  const named = commitsIn(stateFiles).filter((id) => !known.has(id));
  // A sparse partial clone has no content for the files that it leaves out.
  const leftOut = skippedIn((await mirror.host("isPartialClone")) ? agent.checkouts[item] : undefined);
  const blobs = entries
    .flatMap(([, lines]) => lines.map(parseEntry) as IndexEntry[])
    .filter(({ mode, stage, path }) => mode !== GITLINK_MODE && stage !== "N" && !leftOut.has(path));
  return [
    ...(commit ? [{ item, id: commit, type: "commit" } as const] : []),
    ...named.map((id): Need => ({ item, id, type: "commit or tag" })),
    ...blobs.map(({ id }): Need => ({ item, id, type: "blob" })),
  ];
}

async function judge(mirror: Mirror, needs: Need[], { base, host }: Sides, rule: Rule): Promise<Held> {
  const held: Held = new Map();
  if (needs.length === 0) return held;
  const ids = [...new Set(needs.map(({ id }) => id))];
  const onHost = new Set(Object.values(host.refs));
  const current = Object.values(host.checkouts).flatMap(({ head }) => commitOf(head, host.refs) ?? []);
  const haves = [...new Set([...current, ...needs.flatMap(({ item }) => base.refs[item] ?? [])])];
  const wants = ids.filter((id) => OBJECT_ID.test(id) && !onHost.has(id));
  const incomplete = await failing(wants, (some) => fetchObjects(mirror, some, haves));
  const [described] = await Promise.all([
    describe(
      mirror.host,
      ids.filter((id) => !incomplete.has(id)),
    ),
    fetchLfsFiles(mirror),
  ]);

  const checkouts = Object.keys(host.checkouts);
  const isGuarded = (path: string): boolean => checkouts.every((checkout) => rule?.(checkout, path));
  const histories = [...described.values()].filter(({ type }) => type === "commit" || type === "tag");
  const withGitlinks = await failing(
    rule && checkouts.length > 0 ? [...new Set(histories.map(({ id }) => id))] : [],
    async (some) => (await gitlinksAddedBy(mirror.host, some, current[0]))?.every(isGuarded) ?? false,
  );
  for (const { item, id, type } of needs) {
    const object = described.get(id);
    if (!object || (type && !type.split(" or ").includes(object.type))) held.set(item, { kind: "objects" });
    else if (withGitlinks.has(object.id) && !held.has(item)) held.set(item, { kind: "gitlink" });
  }
  return held;
}
