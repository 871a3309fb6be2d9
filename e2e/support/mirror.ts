// A git mirror with no container: both git directories are on this machine, and share one work tree.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, resolve } from "node:path";
import { onTestFinished } from "vitest";
import { AgreedFile } from "../../src/workspace/git/mirror/agreed.ts";
import { passUntilDone } from "../../src/workspace/git/mirror/last-pass.ts";
import { pass } from "../../src/workspace/git/mirror/pass.ts";
import { seed } from "../../src/workspace/git/seed.ts";
import { Place } from "../../src/workspace/git/side/place.ts";
import { checkedSide } from "../../src/workspace/git/side/replies.ts";
import { localSide } from "../../src/workspace/git/side/side.ts";

export const SYSTEM_GIT = ["/usr/bin/git", "/usr/local/bin/git"].find(existsSync);
/** conda-forge's, which `make` installs. It is new enough for reftable. */
export const NEW_GIT = resolve(".tools/git/bin/git");

const SETTINGS = `[user]\nname = Test\nemail = test@example.test\n[init]\ndefaultBranch = main
[protocol "file"]\nallow = always\n[gc]\nauto = 0\n[maintenance]\nauto = false\n`;

export class Rig {
  /** Which gitlinks may cross. Undefined once the run has ended. */
  rule = () => false;
  /** Called before and after each run of git in a pass. A promise that never settles stands for a kill. */
  onStep = undefined;
  /** Changes what the agent's side replies. */
  tamper = (_operation, reply) => reply;
  /** Commits get the same IDs in every repository that runs the same commands at the same ticks. */
  tick = 0;

  constructor(git = SYSTEM_GIT) {
    this.directory = mkdtempSync(`${tmpdir()}/ags-mirror-`);
    onTestFinished(() => rmSync(this.directory, { recursive: true, force: true, maxRetries: 3 }));
    for (const name of ["work", "plain", "private", "exchange", "agreed"]) mkdirSync(`${this.directory}/${name}`);
    writeFileSync(`${this.directory}/.gitconfig`, SETTINGS);
    this.git = { program: git, env: { HOME: this.directory, GIT_CONFIG_NOSYSTEM: "1" } };
    this.work = `${this.directory}/work`;
    this.private = `${this.directory}/private`;
  }

  /** Runs a script as the `host`'s user, as the `agent`, or in a `plain` repository that has no mirror. */
  try(side, script) {
    const date = `${1_700_000_000 + this.tick} +0000`;
    const { status, stdout, stderr } = spawnSync("sh", ["-c", script], {
      cwd: side === "plain" ? `${this.directory}/plain` : this.work,
      encoding: "utf8",
      env: {
        ...this.git.env,
        ...(side === "agent" && { GIT_DIR: this.private, GIT_WORK_TREE: this.work }),
        PATH: `${dirname(this.git.program)}:/usr/bin:/bin`,
        GIT_AUTHOR_DATE: date,
        GIT_COMMITTER_DATE: date,
        GIT_EDITOR: "true",
        // A look at the state must not repair the index.
        GIT_OPTIONAL_LOCKS: "0",
        LC_ALL: "C",
      },
    });
    return { status, stdout: stdout.trim(), stderr };
  }

  run(side, script) {
    const { status, stdout, stderr } = this.try(side, `set -e; ${script}`);
    if (status !== 0) throw new Error(`${side}: ${script}\n${stdout}\n${stderr}`);
    return stdout;
  }

  host = (script) => this.run("host", script);
  agent = (script) => this.run("agent", script);

  /** A new one each time, as after a kill, so that nothing is remembered but what is on disk. */
  get mirror() {
    const onStep = this.onStep;
    class Watched extends Place {
      async ask(...call) {
        await onStep?.();
        const answer = await super.ask(...call);
        await onStep?.();
        return answer;
      }
    }
    const exchange = `${this.directory}/exchange`;
    const side = (commonDirectory, workTree) =>
      localSide(new Watched({ git: this.git, commonDirectory, workTrees: { ".": workTree }, exchange, owner: "test" }));
    const agent = side(this.private, exchange);
    return {
      host: side(`${this.work}/.git`, this.work),
      agent: checkedSide(async (operation, argument) =>
        this.tamper(operation, await agent(operation, argument), argument),
      ),
      agreed: new AgreedFile(`${this.directory}/agreed`),
      exchange,
      isWritable: true,
      gitlinkRule: () => this.rule,
    };
  }

  /** What a launch does. */
  async seed() {
    const { host, exchange, agreed } = this.mirror;
    const previous = agreed.summary();
    const alternates = [`${this.work}/.git/objects`];
    const seeded = await seed({ git: this.git, host, exchange, privateDirectory: this.private, alternates, previous });
    agreed.save({ notices: [], suggestions: [], toldSuggestions: [], ...seeded }, false);
    return this;
  }

  pass = () => pass(this.mirror, undefined, false);

  /** Passes until one changes nothing. */
  async settle() {
    const { mirror } = this;
    for (let count = 0; count < 6; count++) {
      const outcome = await pass(mirror, undefined, false);
      if (!outcome.hasWritten) return outcome;
    }
    throw new Error("the mirror does not come to rest");
  }

  /** What the end of a run does. */
  end() {
    this.rule = undefined;
    return passUntilDone(this.mirror, () => undefined, true);
  }

  get notices() {
    return this.mirror.agreed.summary().notices;
  }

  /** All that a user would look at, less the refs that ags keeps. */
  view(side) {
    const script = `git for-each-ref --format='%(objectname) %(refname)' refs/heads refs/tags refs/remotes refs/notes
      git symbolic-ref -q HEAD; git rev-parse -q --verify HEAD; git ls-files --stage; git status --long --untracked-files=all
      git stash list --format='%H %gs'; for name in MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD; do git rev-parse -q --verify $name; done`;
    // These lines come from the reflog, which each side has its own of.
    return this.try(side, script).stdout.replace(/^(HEAD detached|Not currently on any).*/m, "detached");
  }

  /** Every commit that a ref or the stash leads to on the host. */
  reachable = () => this.host("git stash list --format=%H | git rev-list --all --stdin").split("\n");
}

export const FIRST_COMMITS = `mkdir d; for file in a b c d/e; do seq 9 >$file; done; git add .; git commit -qm first
  git branch other; echo more >>a; git commit -qam second`;

export async function seededRig(setUp = "", { git = SYSTEM_GIT, init = "" } = {}) {
  const rig = new Rig(git);
  rig.host(`git init -q ${init}; ${FIRST_COMMITS}\n${setUp}`);
  return rig.seed();
}
