import { join } from "node:path";
import { stampOf } from "../../hostile-files.ts";
import { type Git, type GitCall, runGit } from "../run-git.ts";
import { listSettings, type Setting } from "../settings.ts";

/** One git directory, the host's or the agent's, as the process that works on it sees it. Plain data. */
export interface PlaceSpec {
  git: Git;
  commonDirectory: string;
  /** The work tree of each mirrored checkout. */
  workTrees: Record<string, string>;
  /** A directory through which the two sides pass files. */
  exchange: string;
  /** Tells this mirror's locks and drafts from those of other mirrors of the same repository. */
  owner: string;
}

/** Runs git in one git directory, so that it starts no program that the directory's settings name. */
export class Place {
  readonly spec: PlaceSpec;
  readonly #answers = new Map<string, { stamp: string; answer: Promise<unknown> }>();
  readonly #settingFiles = new Map<string, string[]>();

  constructor(spec: PlaceSpec) {
    this.spec = spec;
  }

  path(...parts: string[]): string {
    return join(this.spec.commonDirectory, ...parts);
  }

  /** For commands that only read. */
  ask(args: string[], call: GitCall = {}, checkout = "."): Promise<string | undefined> {
    const workTree = this.spec.workTrees[checkout];
    const env = { GIT_DIR: this.path(checkout), GIT_WORK_TREE: workTree ?? "/", ...call.env };
    return runGit(this.spec.git, args, { ...call, env });
  }

  /**
   * For commands that write. Writing an index makes git look at working files, through whichever filter the agent's
   * .gitattributes picks, so every filter is turned off. So is every hook that is defined in the settings.
   */
  async change(args: string[], call: GitCall = {}, checkout = "."): Promise<boolean> {
    const settings = await this.settings(checkout);
    const off = settings?.flatMap(({ key }) => {
      const [, driver, kind] = /^((filter|hook)\..+)\.[^.]+$/s.exec(key) ?? [];
      const keys = kind === "filter" ? ["clean=", "smudge=", "process=", "required=false"] : ["enabled=false"];
      return driver ? keys.map((setting) => `${driver}.${setting}`) : [];
    });
    const options = [...new Set(off)].flatMap((setting) => ["-c", setting]);
    return settings !== undefined && (await this.ask([...options, ...args], call, checkout)) !== undefined;
  }

  async settings(checkout = "."): Promise<Setting[] | undefined> {
    const own = ["config", join(checkout, "config.worktree"), join(checkout, "HEAD")].map((name) => this.path(name));
    const settings = await this.unlessUnchanged(`settings ${checkout}`, own, () =>
      listSettings(this.spec.git, this.path(checkout)),
    );
    // Which other files the settings come from is known only once they have been listed.
    const stamps = [...new Set(settings?.map(({ file }) => file))].map(stampOf);
    const known = this.#settingFiles.get(checkout) ?? stamps;
    this.#settingFiles.set(checkout, stamps);
    if (known.join() === stamps.join()) return settings;
    this.#answers.delete(`settings ${checkout}`);
    this.#settingFiles.delete(checkout);
    return this.settings(checkout);
  }

  /** Asks git again only if one of `files` has changed since it was last asked this question. */
  unlessUnchanged<Answer>(question: string, files: string[], ask: () => Promise<Answer>): Promise<Answer> {
    const stamp = files.map(stampOf).join();
    const known = this.#answers.get(question);
    if (known?.stamp === stamp) return known.answer as Promise<Answer>;
    const answer = ask();
    this.#answers.set(question, { stamp, answer });
    return answer;
  }
}
