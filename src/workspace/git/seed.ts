// Fills the agent's git directory from the host's, before a run. This writes plain files, which is much quicker than
// a pass, and is safe only because no agent is using the directory. The agent's own settings and hooks stay.
import { linkSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { AgsError } from "../../handoff/errors.ts";
import { entryAt, filesIn } from "../../host/files.ts";
import { toBytes } from "../bytes.ts";
import { copyPlainFile, plainBytes, plainDirectory, removeTree, reopen, replaceFile } from "../hostile-files.ts";
import type { Agreed, Summary } from "./mirror/agreed.ts";
import { isSameValues, settingChanges } from "./mirror/remotes.ts";
import { withExchangeFile } from "./mirror/sides.ts";
import { withSymbolicRefs } from "./mirror/to-agent.ts";
import { asLines, type Git } from "./run-git.ts";
import { formatSettings, parseSettings, type Values, valuesOf } from "./settings.ts";
import { type Given, headFile } from "./side/given.ts";
import { SEEDED_INDEX } from "./side/index-file.ts";
import { commitsMadeIn } from "./side/read.ts";
import type { Side } from "./side/side.ts";
import { MARKER } from "./stamps.ts";
import { STASH, type State } from "./state.ts";

export interface Seeding {
  git: Git;
  host: Side;
  exchange: string;
  privateDirectory: string;
  /** The host's object directories, as the agent will see them. */
  alternates: string[];
  /** What was last given to this directory, if it is sound. */
  previous?: Pick<Summary, "given">;
  /** Where to move the old contents, if they may hold commits that never reached the host. */
  keepIn?: string;
}

/** What the host's state replaces. */
const REPLACED =
  /^(objects|refs|logs|reftable|packed-refs|HEAD|\w+_HEAD|MERGE_\w+|AUTO_MERGE|SQUASH_MSG|BISECT_\w+|(shared)?index.*|rebase-\w+|sequencer|shallow|commondir|gitdir|locked|gc\.\w+|.*\.lock)$/s;

export async function seed(seeding: Seeding): Promise<Pick<Agreed, "base" | "given" | "visited" | "unlisted">> {
  const { host, privateDirectory: directory, alternates } = seeding;
  const [reading, plainGiven] = await Promise.all([host("read"), host("readGiven")]);
  if (!reading) throw new AgsError("git cannot read the repository's refs", "`git fsck` shows what is wrong");
  const given = withSymbolicRefs(plainGiven, reading.symbolicRefs);
  const put = (path: string, bytes: string | undefined): void => replaceFile(directory, path, bytes);

  clear(seeding, given);
  for (const name of ["refs/heads", "refs/tags", "objects/pack"]) plainDirectory(directory, name);
  put("objects/info/alternates", toBytes(asLines(alternates)));
  const refs = Object.keys(reading.refs)
    .sort()
    .map((name) => `${reading.refs[name]} ${name}`);
  put("packed-refs", asLines(["# pack-refs with: sorted ", ...refs]));
  if (reading.stash.length > 0) {
    put(STASH, `${reading.stash.at(-1)?.id}\n`);
    put(`logs/${STASH}`, stashLog(reading.stash));
  }
  const old = seeding.previous?.given.files ?? {};
  for (const path of Object.keys({ ...old, ...given.files }))
    if (old[path] !== given.files[path] || !entryAt(join(directory, path))) put(path, given.files[path]);
  await seedSettings(seeding, given.settings);

  const base: State = { refs: reading.refs, stash: reading.stash, checkouts: {} };
  const reflogs: string[] = [];
  const unlisted: Agreed["unlisted"] = {};
  for (const [name, { head, stateFiles, indexStamp }] of Object.entries(reading.checkouts)) {
    const reflog = await host("readReflog", name);
    reflogs.push(reflog);
    for (const [path, bytes] of Object.entries({ ...stateFiles, HEAD: headFile(head), "logs/HEAD": reflog }))
      put(join(name, path), bytes);
    if (indexStamp) unlisted[name] = await seedIndex(seeding, name, indexStamp);
    base.checkouts[name] = { head, stateFiles, index: "", skipped: "" };
  }
  put(MARKER, `This is the agent's own git directory. ags keeps it in step with the host's.\n`);
  return { base, given, unlisted, visited: commitsMadeIn(reflogs) };
}

function clear({ privateDirectory: directory, keepIn }: Seeding, given: Given): void {
  const discard = (path: string): void => {
    if (!keepIn) return removeTree(join(directory, path));
    mkdirSync(dirname(join(keepIn, path)), { recursive: true });
    if (entryAt(join(directory, path))?.isDirectory()) reopen(join(directory, path));
    renameSync(join(directory, path), join(keepIn, path));
  };
  const clearOne = (checkout: string): void => {
    for (const name of filesIn(plainDirectory(directory, checkout)))
      if (REPLACED.test(name)) discard(join(checkout, name));
  };
  // If ags is killed from here on, the directory counts as emptied, and no pass believes it.
  removeTree(join(directory, MARKER));
  clearOne(".");
  if (!entryAt(join(directory, "worktrees"))) return;
  for (const checkout of filesIn(plainDirectory(directory, "worktrees")).map((name) => `worktrees/${name}`))
    (`${checkout}/gitdir` in given.files ? clearOne : discard)(checkout);
}

function stashLog(stash: State["stash"]): string {
  const who = `ags <ags@localhost> ${Math.floor(Date.now() / 1000)} +0000`;
  return asLines(
    stash.map(({ id, message }, at) => `${stash[at - 1]?.id ?? "0".repeat(id.length)} ${id} ${who}\t${message}`),
  );
}

/** Returns the stamp of the index that was copied, if the user's git did not replace it meanwhile. */
function seedIndex({ host, exchange, privateDirectory }: Seeding, checkout: string, stamp: string): Promise<string> {
  return withExchangeFile(exchange, async (file) => {
    const isSame = await host("exportIndex", { checkout, stamp, file });
    const index = join(privateDirectory, checkout, "index");
    if (!copyPlainFile(join(exchange, file), index))
      throw new AgsError("git cannot read the repository's index", "try again when `git status` works");
    // Git never writes an index in place, so this name keeps today's.
    linkSync(index, join(privateDirectory, checkout, SEEDED_INDEX));
    return isSame ? stamp : "changing";
  });
}

/** Each key takes the user's present value, unless the agent has set it itself. */
async function seedSettings({ git, privateDirectory, previous }: Seeding, users: Values): Promise<void> {
  const before = previous?.given.settings ?? {};
  const bytes = previous && plainBytes(join(privateDirectory, "config"));
  const changes = settingChanges(before, users);
  if (bytes !== undefined && changes.length === 0) return;
  const isUntouched = bytes === undefined || bytes === toBytes(formatSettings(before));
  const parsed = isUntouched ? undefined : await parseSettings(git, bytes);
  const settings = parsed ? valuesOf(parsed) : { ...before };
  for (const { key, from, to } of changes) if (isSameValues(settings[key], from)) settings[key] = to;
  removeTree(join(privateDirectory, "config"));
  writeFileSync(join(privateDirectory, "config"), formatSettings(settings), { flag: "wx" });
}
