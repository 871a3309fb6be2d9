// Random everyday commands on random sides of a mirror, against the same commands in one plain repository.
import { expect } from "vitest";
import { FIRST_COMMITS, Rig } from "./mirror.ts";

function randomFrom(seed) {
  let state = Math.imul(seed, 0x9e3779b1) >>> 0;
  const below = (limit) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
  return { below, pick: (list) => list[below(list.length)] };
}

const FILES = ["a", "b", "c", "d/e", "d/f", "'g h'", "\"$(printf 'caf\\351')\""];
const BRANCHES = ["main", "other", "topic", "z", "z/q"];

function everydayCommand({ pick, below }, step, view) {
  const [file, branch] = [pick(FILES), pick(BRANCHES)];
  // The same few lines are rewritten, to the same length, so that merges conflict and sizes tell git nothing.
  const edit = `mkdir -p d; [ -f ${file} ] || seq 9 >${file}; sed -i '${1 + below(2) * 7}s/.*/${1000 + step}/' ${file}`;
  const operation =
    /git (rebase|cherry-pick|revert|merge) --abort|(still merging)/.exec(view) ?? /(rebase) in progress/.exec(view);
  if (operation && below(4) > 0) {
    const verb = operation[1] ?? "merge";
    return pick([
      `git add -A; git ${verb} --continue`,
      `git add -A; git ${verb} --continue`,
      `git ${verb} --abort`,
      `git ${verb} --skip`,
      "git add -A",
    ]);
  }
  return pick([
    ...Array(5).fill(`${edit}; git add -A; git commit -qm c${step}`),
    ...Array(3).fill(`git switch -q ${branch}`),
    ...Array(2).fill(`git merge -q ${branch}`),
    ...Array(2).fill(`git rebase -q ${branch}`),
    edit,
    `${edit}; git add ${file}`,
    `${edit}; git add -N ${file}`,
    `: >${file}; git add ${file}`,
    `chmod +x ${file}; git add ${file}`,
    `ln -sf a link; git add link`,
    `git rm -qf ${file}`,
    `git mv ${file} ${pick(FILES)}`,
    `git restore --staged ${file}`,
    `git commit -qam c${step}`,
    `git commit -q --amend -m c${step}`,
    `git switch -qc ${branch} HEAD~${below(2)}`,
    "git switch -q --detach HEAD~1",
    `git branch -q -D ${branch}`,
    `git branch -f ${branch} HEAD~1`,
    `git branch -m ${branch}`,
    `git reset -q --${pick(["hard", "soft", "mixed"])} ${pick(["HEAD", "HEAD~1", branch])}`,
    `git cherry-pick ${branch}`,
    `git cherry-pick ${branch}~1 ${branch}`,
    `git revert --no-edit ${branch}`,
    `git merge -q --squash ${branch}`,
    `git rebase -q --autostash -X theirs ${branch}`,
    `${edit}; git stash -qu -m s${step}`,
    `${edit}; git stash -q -m s${step}`,
    "git stash pop -q",
    "git stash drop -q stash@{1}",
    `git tag -f t${below(2)}`,
    `git tag -f -m t${step} t${below(2)}`,
    `git tag -d t${below(2)}`,
    `git notes add -f -m n${step}`,
    `git merge -q t${below(2)}`,
    "git pack-refs --all",
    "git gc -q",
  ]);
}

/** Runs a pass that is killed at its `step`th step. Returns false if it had fewer. */
export async function killedPass(rig, step) {
  let steps = 0;
  const killed = new Promise((resolve) => {
    rig.onStep = () => steps++ >= step && new Promise(() => resolve(true));
  });
  const wasKilled = await Promise.race([killed, rig.pass().then(() => false)]);
  rig.onStep = undefined;
  return wasKilled;
}

async function start({ git, init = "" }) {
  const rig = new Rig(git);
  for (const side of ["host", "plain"]) rig.run(side, `git init -q ${init}; ${FIRST_COMMITS}`);
  return rig.seed();
}

/** One side acts at a time. Now and then a pass is killed, or the run ends and another begins. */
export async function playInTurns(seed, commands, options = {}) {
  const random = randomFrom(seed);
  const rig = await start(options);
  const history = [];
  const agentsCommits = new Set();
  let expected = rig.view("plain");
  for (rig.tick = 1; rig.tick <= commands; rig.tick++) {
    const [side, command] = [random.pick(["host", "agent"]), everydayCommand(random, rig.tick, expected)];
    history.push(`${side}: ${command}`);
    const [plain, mirrored] = [rig.try("plain", command), rig.try(side, command)];
    const story = () => `seed ${seed}:\n${history.slice(-12).join("\n")}\n${mirrored.stderr}`;
    expect(mirrored.status, story()).toBe(plain.status);
    if (random.below(4) === 0) history.push(`killed: ${await killedPass(rig, random.below(60))}`);
    expect([...(await rig.settle()).left], story()).toEqual([]);
    if (random.below(15) === 0) history.push(`seeded again: ${Boolean(await rig.seed())}`);
    expected = rig.view("plain");
    expect({ host: rig.view("host"), agent: rig.view("agent") }, story()).toEqual({ host: expected, agent: expected });
    // What the user has moved away from is the user's own business.
    if (side === "host") agentsCommits.clear();
    const reachable = rig.reachable();
    expect(
      [...agentsCommits].filter((id) => !reachable.includes(id)),
      story(),
    ).toEqual([]);
    for (const id of reachable) agentsCommits.add(id);
  }
  expect([rig.notices, rig.try("host", "git fsck --no-dangling").status]).toEqual([[], 0]);
}

/** Both sides act before each pass. No plain repository does that, so this checks that they agree, and lose nothing. */
export async function playAtOnce(seed, rounds, options = {}) {
  const random = randomFrom(seed);
  const rig = await start(options);
  const history = [];
  const tipsOf = (side) =>
    rig.try(side, "git rev-list --branches --tags HEAD; git stash list --format=%H").stdout.split("\n");
  for (let round = 0; round < rounds; round++) {
    const before = new Set(tipsOf("host"));
    for (const side of random.pick([
      ["host", "agent"],
      ["agent", "host"],
    ])) {
      const command = everydayCommand(random, ++rig.tick, rig.view(side));
      history.push(`${side}: ${command}`);
      rig.try(side, command);
    }
    const made = [...tipsOf("host"), ...tipsOf("agent").filter((id) => !before.has(id))];
    if (random.below(4) === 0) history.push(`killed: ${await killedPass(rig, random.below(60))}`);
    const story = `seed ${seed}:\n${history.slice(-8).join("\n")}`;
    expect([...(await rig.settle()).left], story).toEqual([]);
    // After two stashes at once, each side has its own on top, which is the one that it will want to pop.
    const [agents, users] = ["agent", "host"].map((side) => rig.view(side).split("\n").sort());
    expect(agents, story).toEqual(users);
    const reachable = rig.reachable();
    expect(
      made.filter((id) => !reachable.includes(id)),
      story,
    ).toEqual([]);
  }
  expect(rig.try("host", "git fsck --no-dangling").status).toBe(0);
}
