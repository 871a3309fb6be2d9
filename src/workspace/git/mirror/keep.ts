// No commit is lost: before the host takes a change that would leave one unreachable, it gets a ref of its own.
import pLimit from "p-limit";
import { AgsError } from "../../../handoff/errors.ts";
import { fromBytes } from "../../bytes.ts";
import { asLines, linesOf } from "../run-git.ts";
import type { Side } from "../side/side.ts";
import { ANY_VALUE, type Changes, commitOf, isBranch, KEPT_REFS, STASH, type State } from "../state.ts";
import { autostashesIn } from "../state-files.ts";

export interface Tip {
  /** What it was: a ref's full name, or a checkout's name. */
  name: string;
  id: string;
  /** Whether it is work that the checkout's merge or rebase has put aside. */
  isAutostash?: true;
}

const DAY_MS = 86_400_000;
/** The date in a ref's name is that of the day's start, so one more than the 30 that are promised. */
const DAYS_KEPT = 31;
const MOST_GITS = 4;

const dateOf = (time: number): string => new Date(time).toISOString().slice(0, 10);

export function keptName({ name, id, isAutostash }: Tip): string {
  const label = isBranch(name) ? name.replace(/^refs\/(heads\/)?/, "") : isAutostash ? "autostash" : "HEAD";
  return `${KEPT_REFS}/${dateOf(Date.now())}/${label.slice(-100).replace(/[^\w-]/g, "-")}-${id.slice(0, 12)}`;
}

/** Nothing else may be changed unless this succeeds. */
export async function keep(host: Side, tips: Tip[]): Promise<void> {
  const refs = new Map(tips.map((tip) => [keptName(tip), tip.id]));
  const changes = [...refs].map(([name, to]) => ({ name, from: ANY_VALUE, to }));
  if (changes.length > 0 && (await host("moveRefs", changes)).length > 0)
    throw new AgsError(`git cannot write under ${KEPT_REFS}`, "is the disk full?");
}

const isAncestor = async (host: Side, id: string, of: string | undefined): Promise<boolean> =>
  of !== undefined && (await host("ask", { args: ["merge-base", "--is-ancestor", id, of] })) !== undefined;

/** The commits that `ids` lead to and `bases` do not, each with its parents. Undefined if git cannot tell. */
async function historyBeyond(host: Side, ids: string[], bases: string[]): Promise<string[][] | undefined> {
  const input = asLines([...ids, ...[...new Set(bases)].map((id) => `^${id}`)]);
  const listing = ids.length > 0 ? await host("ask", { args: ["rev-list", "--parents", "--stdin"], input }) : "";
  return listing === undefined ? undefined : linesOf(listing).map((line) => line.split(" "));
}

/** What `changes` would leave unreachable on the host. None is excused by another change, since that one may fail. */
export async function displacedBy(changes: Changes, before: State, host: Side): Promise<Tip[]> {
  const after = { ...before.refs, ...Object.fromEntries(changes.refs.map(({ name, to }) => [name, to as string])) };
  const moves: (Tip & { to?: string })[] = [
    ...changes.refs.flatMap(({ name, from, to }) => (from ? [{ name, id: from, to }] : [])),
    ...changes.stash.drop.map(({ id }) => ({ name: STASH, id })),
    ...changes.checkouts.flatMap(({ name, head, stateFiles }) => {
      const old = before.checkouts[name];
      if (!old) return [];
      const autostashes = autostashesIn(old.stateFiles).filter(
        (id) => stateFiles && !autostashesIn(stateFiles).includes(id),
      );
      return [
        ...(head && !isBranch(old.head) ? [{ name, id: old.head, to: commitOf(head, after) }] : []),
        ...autostashes.map((id) => ({ name: STASH, id })),
      ];
    }),
  ];
  const isTag = ({ name }: Tip): boolean => name.startsWith("refs/tags/");
  const limit = pLimit(MOST_GITS);
  const isForward = await Promise.all(moves.map((move) => !isTag(move) && limit(isAncestor, host, move.id, move.to)));
  const tips = moves.filter((_, at) => !isForward[at]);
  const unchanged = Object.entries(before.refs).flatMap(([name, id]) => (after[name] === id ? id : []));
  const beyond = await historyBeyond(
    host,
    tips.map(({ id }) => id),
    unchanged,
  );
  const unreachable = new Set(beyond?.map(([id]) => id));
  // Outside these, a ref may hold a tag's message or a tree, which no history of commits includes.
  const holdsCommit = ({ name }: Tip): boolean =>
    !name.startsWith("refs/") || /^refs\/(heads\/|remotes\/|stash$)/.test(name);
  return tips.filter((tip) => !beyond || !holdsCommit(tip) || unreachable.has(tip.id));
}

/** Of commits that the agent made, the newest in each line that none of `bases` leads to. */
export async function abandonedAmong(ids: string[], bases: string[], host: Side): Promise<Tip[]> {
  const beyond = (await historyBeyond(host, ids, bases)) ?? ids.map((id) => [id]);
  const parents = new Set(beyond.flatMap((commit) => commit.slice(1)));
  return beyond.flatMap(([id = ""]) => (parents.has(id) ? [] : [{ name: ".", id }]));
}

/** Keeps what the agent had where the host's stands. Returns what to tell the user. */
export async function keepOverruled(overruled: Tip[], before: State, host: Side): Promise<string[]> {
  await keep(host, overruled);
  const notices: string[] = [];
  for (const tip of overruled) {
    const { name, id } = tip;
    if (tip.isAutostash) continue;
    // The next fetch sets a remote's branches right.
    if (name.startsWith("refs/remotes/") || (await isAncestor(host, id, before.refs[name]))) continue;
    const branch = `${name}-agent-${id.slice(0, 7)}`;
    const isNamed =
      name.startsWith("refs/heads/") &&
      (before.refs[branch] === id || (await host("moveRefs", [{ name: branch, to: id }])).length === 0);
    const short = (ref: string): string => fromBytes(ref).replace(/^refs\/heads\//, "");
    notices.push(
      `your ${isBranch(name) ? short(name) : "HEAD"} stands; the agent's is kept as ${short(isNamed ? branch : keptName(tip))}`,
    );
  }
  return notices;
}

export async function expireKept(host: Side): Promise<void> {
  const listing = await host("ask", { args: ["for-each-ref", "--format=%(objectname) %(refname)", KEPT_REFS] });
  const oldest = dateOf(Date.now() - DAYS_KEPT * DAY_MS);
  const expired = linesOf(listing).flatMap((line) => {
    const [, from, name, date = oldest] = /^(\w+) (\S+\/(\d{4}-\d\d-\d\d)\/[\w-]+)$/.exec(line) ?? [];
    return name && date < oldest ? [{ name, from }] : [];
  });
  if (expired.length > 0) await host("moveRefs", expired);
}
