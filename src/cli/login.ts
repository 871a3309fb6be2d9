import { mkdtempSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { hasOwnLogin } from "../agents/home.ts";
import { upgradeHome } from "../agents/older-homes.ts";
import { cacheFor, loginsOf, ownLoginOf, workspaceLogins } from "../agents/places.ts";
import { throwProblems, usageError } from "../handoff/errors.ts";
import { filesIn } from "../host/files.ts";
import { say } from "../host/terminal.ts";
import { launch } from "../launch/launch.ts";
import { configDirectories, findHarness, type Harness } from "../plan/harness.ts";
import { makePlan } from "../plan/make-plan.ts";
import { removeTree } from "../workspace/hostile-files.ts";
import { storeFor, storesOf, withStoreLock } from "../workspace/store.ts";
import { EMPTY_REQUEST } from "./launch-options.ts";
import { print } from "./output.ts";

function harnessWithLogin(name: string): Harness {
  const problems: string[] = [];
  const harness = findHarness(name, configDirectories(false), problems);
  throwProblems(problems);
  if (!harness.agent.login) throw usageError(`${name} has no login`, "name an agent, as in `ags login codex`");
  return harness;
}

const loginFilesIn = (directory: string): string[] =>
  filesIn(directory).flatMap((name) => (name.endsWith(".json") ? join(directory, name) : []));

/** The logins that were made inside ordinary runs, each of which would win over the shared one in its workspace. */
const workspaceLoginFiles = (name: string): string[] =>
  filesIn(storesOf(name)).flatMap((store) => loginFilesIn(workspaceLogins(join(storesOf(name), store))));

/** A run in an empty directory, with no grants, whose home is thrown away. */
export async function login(name: string, args: string[]): Promise<number> {
  const { agent } = harnessWithLogin(name);
  const workspace = realpathSync(mkdtempSync(join(tmpdir(), "ags-login-")));
  process.chdir(workspace);
  try {
    const { plan, given } = await makePlan({ ...EMPTY_REQUEST, name, args, login: true });
    const status = await launch(plan, given, undefined);
    const isLoggedIn = loginFilesIn(loginsOf(name)).length > 0 || hasOwnLogin(plan.home.ownLogin, agent);
    const except = `, but for those with a login of their own; \`ags logout ${name}\` removes them all`;
    if (status === 0 && isLoggedIn)
      say(`${name} is logged in, in every workspace${workspaceLoginFiles(name).length > 0 ? except : ""}`);
    if (status !== 0 || isLoggedIn) return status;
    say(
      `no login was kept. For a provider other than OpenAI or xAI, log in inside \`ags ${name}\`, in each workspace`,
      "yellow",
    );
    return 1;
  } finally {
    process.chdir("/");
    for (const path of [workspace, storeFor(name, workspace), cacheFor(name, workspace)]) removeTree(path);
  }
}

export async function logout(name: string): Promise<void> {
  const { agent } = harnessWithLogin(name);
  await upgradeHome(name);
  const held = [...loginFilesIn(loginsOf(name)), ...workspaceLoginFiles(name)];
  const wasLoggedIn = held.length > 0 || hasOwnLogin(ownLoginOf(name), agent);
  // A refresh that is under way would write the file again.
  for (const file of held) await withStoreLock(join(file, ".."), async () => removeTree(file));
  removeTree(ownLoginOf(name));
  await print(wasLoggedIn ? `${name} is logged out.` : `${name} was not logged in.`);
}
