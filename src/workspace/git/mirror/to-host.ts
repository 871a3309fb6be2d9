// The first half of a pass: what the agent changed goes to the host.

import { fromBytes } from "../../bytes.ts";
import { type Changes, commitOf, hasChanges, isBranch, STASH } from "../state.ts";
import { autostashesIn } from "../state-files.ts";
import { admit, type Need } from "./admit.ts";
import { type Agreed, note } from "./agreed.ts";
import { carry } from "./carry.ts";
import { absorb, changesBetween, type Held, skippedIn, without, withTies } from "./changes.ts";
import { abandonedAmong, displacedBy, keep, keepOverruled, keptName, type Tip } from "./keep.ts";
import { resolve, type Sides } from "./resolve.ts";
import type { Mirror, Snapshot } from "./sides.ts";

export interface Half {
  /** What must not cross in the other direction either. */
  held: Held;
  /** The agent's changes that have not crossed. */
  left: Held;
  hasWritten: boolean;
}

/** Changes `agreed` to match. In the last pass of a run, the commits of what cannot cross are kept on the host. */
export async function toHost(
  mirror: Mirror,
  agreed: Agreed,
  { host, agent }: { host: Snapshot; agent: Snapshot },
  waiting: Held,
  isLast: boolean,
): Promise<Half> {
  const { base } = agreed;
  const sides: Sides = { base, host, agent };
  const offered = changesBetween(base, agent);
  const tied = (...holds: Held[]): Held => withTies(new Map(holds.flatMap((some) => [...some])), [base, host, agent]);

  const visited = new Set(agreed.visited);
  const recent = agent.recent.filter((id) => !visited.has(id));
  const tips = isLast ? tipsIn(offered) : [];
  // Each of these is judged under its own ID, so that one which may not cross holds nothing else back.
  const loners = [...recent, ...tips.map(({ id }) => id)].map((id): Need => ({ item: id, id }));
  const refused = await admit(mirror, resolve(without(offered, tied(waiting)), sides), sides, loners);
  const unfit = new Map([...refused].filter(([item]) => !loners.some(({ id }) => id === item)));
  let held = tied(waiting, unfit);
  const { changes, overruled, overruledCheckouts } = resolve(without(offered, held), sides);

  const stranded = tips.filter(
    ({ name, id }) => held.has(name) && !refused.has(id) && !name.startsWith("refs/remotes/"),
  );
  const reachable = [
    ...Object.values(host.refs),
    ...[...tipsIn(changes), ...overruled, ...stranded].map(({ id }) => id),
  ];
  const heads = Object.values(host.checkouts).flatMap(({ head }) => commitOf(head, host.refs) ?? []);
  const [displaced, abandoned] = await Promise.all([
    displacedBy(changes, host, mirror.host),
    abandonedAmong(
      recent.filter((id) => !refused.has(id)),
      [...reachable, ...heads],
      mirror.host,
    ),
  ]);
  await keep(mirror.host, [...displaced, ...abandoned, ...stranded]);
  for (const notice of await keepOverruled(overruled, host, mirror.host)) note(agreed, notice);
  if (overruledCheckouts.length > 0)
    note(agreed, "you and the agent both moved HEAD, or both merged or rebased; yours stands");
  for (const tip of [...overruled, ...stranded].filter(({ isAutostash }) => isAutostash))
    note(
      agreed,
      `its merge or rebase put uncommitted work aside; to get that back, run: git stash apply ${keptName(tip)}`,
    );
  for (const branch of committedToMeanwhile(changes, sides))
    note(
      agreed,
      `${branch} moved on the host after the agent had switched away from it; a commit there may have the wrong files`,
    );

  let hasFailed = false;
  if (hasChanges(changes)) {
    mirror.agreed.save({ ...agreed, pending: { side: "host", changes } });
    const failed = await carry(mirror.host, changes, host, ({ name, entries }, write) => {
      const skipped = skippedIn(agent.checkouts[name]);
      const skip = entries.map(([path]) => path).filter((path) => skipped.has(path));
      return write(entries.length > 0 ? { entries, skip } : undefined);
    });
    hasFailed = failed.length > 0;
    held = tied(held, new Map(failed.map((item) => [item, { kind: "busy" }])));
    // The commits that were counted on to be reachable through these are not.
    if (isLast)
      await keep(
        mirror.host,
        tipsIn(changes).filter(({ name }) => held.has(name)),
      );
  }
  const isDone = (id: string): boolean => visited.has(id) || (!hasFailed && refused.get(id)?.kind !== "gitlink");
  agreed.visited = agent.recent.filter(isDone);
  agreed.base = absorb(base, agent, held);
  // The agent's own skip-worktree marks are no part of what is agreed.
  for (const [name, checkout] of Object.entries(agreed.base.checkouts))
    agreed.base.checkouts[name] = { ...checkout, skipped: base.checkouts[name]?.skipped ?? "" };

  const changed = new Set([...offered.refs, ...offered.checkouts].map(({ name }) => name));
  if (offered.stash.add.length + offered.stash.drop.length > 0) changed.add(STASH);
  const left = new Map([
    ...[...held].filter(([item, { kind }]) => changed.has(item) && kind !== "own remote"),
    ...[...refused].filter(([item, { kind }]) => kind === "gitlink" && recent.includes(item)),
  ]);
  return { held, left, hasWritten: hasChanges(changes) || overruled.length > 0 };
}

function tipsIn({ refs, stash, checkouts }: Changes): Tip[] {
  return [
    ...refs.flatMap(({ name, to }) => (to ? [{ name, id: to }] : [])),
    ...stash.add.map(({ id }) => ({ name: STASH, id })),
    ...checkouts.flatMap(({ name, head }) => (head && !isBranch(head) ? [{ name, id: head }] : [])),
    ...checkouts.flatMap(({ name, stateFiles }) =>
      autostashesIn(stateFiles).map((id): Tip => ({ name, id, isAutostash: true })),
    ),
  ];
}

/** The working files were the other branch's by then. */
function committedToMeanwhile({ checkouts }: Changes, { base, host, agent }: Sides): string[] {
  const left = checkouts.flatMap(({ name, head }) => (head ? (host.checkouts[name]?.head ?? []) : []));
  const moved = left.filter(
    (branch) => isBranch(branch) && host.refs[branch] !== base.refs[branch] && host.refs[branch] !== agent.refs[branch],
  );
  return moved.map((branch) => fromBytes(branch).replace("refs/heads/", ""));
}
