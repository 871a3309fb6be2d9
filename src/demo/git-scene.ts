import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { capture, likelyWritable, requireProgram } from "../host/programs.ts";
import type { Stage } from "./stage.ts";

const HARNESS = "demo-git";

export async function ownGit(stage: Stage): Promise<void> {
  const program = requireProgram("git", likelyWritable(), "install git");
  const [workspace, mark] = [join(stage.directory, "workspace"), join(stage.directory, "planted-program-ran")];
  const git = async (...args: string[]): Promise<string> =>
    (await capture(program, ["-C", workspace, ...args], { PATH: "/usr/bin:/bin" })).stdout.trim();
  const plant = "touch ../planted-program-ran; false";
  await git("init");
  await git("-c", `core.fsmonitor=${plant}`, "status");
  const runsWithoutAgs = existsSync(mark);
  rmSync(mark, { force: true });

  stage.addHarness(HARNESS);
  const commit = "git -c user.name=demo -c user.email=demo@example.invalid -c commit.gpgsign=false commit";
  const script = `${commit} -q --allow-empty -m 'from the agent'; git config core.fsmonitor '${plant}'; git config core.fsmonitor`;
  await stage.launch([HARNESS], script, async (lines) => {
    stage.claim(
      "the agent set core.fsmonitor, which makes `git status` run a program",
      runsWithoutAgs && lines.includes(plant),
    );
    await git("status");
    stage.claim("your `git status` did not run it", !existsSync(mark));
  });
  stage.claim("the agent's commit is in your repository", (await git("log", "--format=%s")) === "from the agent");
  stage.claim("its setting is not", (await git("config", "core.fsmonitor")) === "");
}
