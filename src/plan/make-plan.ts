import { join } from "node:path";
import type { Agent } from "../agents/agent.ts";
import { planHome, planLogins } from "../agents/home.ts";
import type { SetUpSources } from "../agents/set-up/collect.ts";
import { agentsOwnPaths } from "../agents/set-up/on-host.ts";
import { AgsError, errorCode, throwProblems } from "../handoff/errors.ts";
import { isWithin } from "../host/locations.ts";
import { typedPathsOf, withReadOnly } from "../workspace/covers.ts";
import { findRepositoryRoot } from "../workspace/git/layout.ts";
import { addedDirectory, mountOf, ownFiles, withMountsBelow } from "../workspace/mounts.ts";
import { overlap, protectedPaths, refuseOverlaps } from "../workspace/protected-paths.ts";
import type { WorkingFiles } from "../workspace/reach.ts";
import { planAccess } from "./access.ts";
import { refuseClearTextGateways } from "./grants.ts";
import { configDirectories, everyTokenFile, findHarness, type Harness, tokenFileOf } from "./harness.ts";
import { missingPrograms } from "./manifest.ts";
import type { GivenValues, Plan, Request } from "./plan.ts";
import { checkRequest, parsePublished, parseSets } from "./request-checks.ts";

export async function makePlan(request: Request): Promise<{ plan: Plan; given: GivenValues }> {
  checkRequest(request);
  const sets = parseSets(request.sets);
  const publish = request.publish.map(parsePublished);
  const problems: string[] = [];
  const directories = configDirectories(request.conductor !== undefined);
  const harness = findHarness(request.name, directories, problems);
  const files = chooseMounts(request, harness);
  const { mounts, writable } = files;

  const { given, unset, ...access } = await planAccess(request, harness, writable, problems);
  for (const { name, place } of unset)
    problems.push(`${place}: ${name} comes from a variable of the caller's that is not set`);
  throwProblems([...problems, ...missingPrograms(access.grants, writable)]);
  refuseClearTextGateways(access.grants, access.baseUrls);

  const inputs = [access.manifest, access.policyFile].flatMap((file) => (file?.hostile ? file.path : []));
  const { agent } = harness;
  const command = request.login ? agent.command : (harness.command ?? agent.command);
  const args = request.login && request.args.length === 0 ? (agent.login?.args ?? []) : request.args;
  const homeRequest = { ...request, workspace: files.workspace };
  const hasKey = access.grants.some(({ origin }) => origin === "provider key");
  const plan: Plan = {
    ...access,
    name: request.name,
    agent: harness.agent.name,
    harness: harness.file,
    configDirectories: directories,
    command,
    args: request.yolo ? withYolo(args, command, agent) : args,
    home: planHome(homeRequest, agent, hasKey),
    logins: planLogins(homeRequest, agent),
    isLogin: request.login === true,
    setUp: agent.setUp && !request.lockdown && !request.login ? setUpSources(request, agent, directories) : undefined,
    tmux: request.tmux === true,
    image: request.image ?? harness.image,
    ...files,
    mounts: withReadOnly(mounts, [...inputs, ...ownFiles()]),
    sets,
    account: request.account ?? harness.account,
    tokenFile: tokenFileOf(harness),
    publish,
  };
  return { plan, given };
}

/** The user's own configuration wins over /etc, and a harness's directory over its agent's. */
function setUpSources({ name, conductor }: Request, agent: Agent, directories: string[]): SetUpSources {
  const overlays = directories
    .toReversed()
    .flatMap((base) => [...new Set([agent.name, name])].map((each) => join(base, "agents", each)));
  return { fromHost: !conductor, overlays };
}

function withYolo(args: string[], command: string[], agent: Agent): string[] {
  const flags = agent.yolo.filter((flag) => !args.includes(flag) && !command.includes(flag));
  return args.toSpliced(agent.subcommands?.includes(args[0] ?? "") ? 1 : 0, 0, ...flags);
}

function chooseMounts(request: Request, harness: Harness): Omit<WorkingFiles, "name"> {
  const workspace = currentDirectory();
  const unmountable = protectedPaths(everyTokenFile(harness), agentsOwnPaths());
  const asked = [mountOf(workspace, true), ...request.addDir.map(addedDirectory).flatMap(withMountsBelow)];
  refuseOverlaps(asked, unmountable);

  const root = findRepositoryRoot(workspace);
  // A repository that may not be mounted, such as one for dotfiles at $HOME, is left out.
  const repositoryRoot = root && !overlap(root, unmountable) ? root : undefined;
  // Git needs the whole work tree, or it would take every other file for deleted.
  const isPartial = repositoryRoot && !asked.some(({ path }) => isWithin(repositoryRoot, path));
  const mounts = [...(isPartial ? withMountsBelow(mountOf(repositoryRoot, false)) : []), ...asked];
  const writable = mounts.filter((mount) => mount.writable).map((mount) => mount.path);
  const typedPaths = typedPathsOf(request.addDir, mounts, unmountable);
  return { workspace, repositoryRoot, mounts, writable, typedPaths, unmountable };
}

function currentDirectory(): string {
  try {
    return process.cwd();
  } catch (error) {
    throw new AgsError(`the current directory cannot be used (${errorCode(error)})`, "cd to one that exists");
  }
}
