import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Agent } from "../agents/agent.ts";
import { AgsError, errorCode, throwProblems } from "../handoff/errors.ts";
import { entryAt } from "../host/files.ts";
import { isWithin, isWithinAny } from "../host/locations.ts";
import { planAccess } from "./access.ts";
import { findGitLayout, worktreeGitFiles } from "./git-layout.ts";
import { refuseClearTextGateways } from "./grants.ts";
import { configDirectories, everyTokenFile, findHarness, type Harness, tokenFileOf } from "./harness.ts";
import { missingPrograms } from "./manifest.ts";
import {
  addedDirectory,
  mountOf,
  overlap,
  ownFiles,
  type Protected,
  protectedPaths,
  refuseOverlaps,
  withMountsBelow,
  withReadOnly,
} from "./mounts.ts";
import type { GitLayout, GivenValues, Mount, Plan, Request } from "./plan.ts";
import { checkRequest, parsePublished, parseSets } from "./request-checks.ts";

export async function makePlan(request: Request): Promise<{ plan: Plan; given: GivenValues }> {
  checkRequest(request);
  const sets = parseSets(request.sets);
  const publish = request.publish.map(parsePublished);
  const problems: string[] = [];
  const directories = configDirectories(request.conductor !== undefined);
  const harness = findHarness(request.name, directories, problems);
  const { workspace, repositories, mounts, writable } = chooseMounts(request, harness);

  const { given, unset, ...access } = await planAccess(request, harness, writable, problems);
  for (const { name, place } of unset)
    problems.push(`${place}: ${name} comes from a variable of the caller's that is not set`);
  throwProblems([...problems, ...missingPrograms(access.grants, writable)]);
  refuseClearTextGateways(access.grants, access.baseUrls);

  const inputs = [access.manifest, access.policyFile].flatMap((file) => (file?.hostile ? file.path : []));
  const command = harness.command ?? harness.agent.command;
  const plan: Plan = {
    ...access,
    name: request.name,
    agent: harness.agent.name,
    harness: harness.file,
    configDirectories: directories,
    command,
    args: request.yolo ? withYolo(request.args, command, harness.agent) : request.args,
    tmux: request.tmux === true,
    image: request.image ?? harness.image,
    workspace,
    mounts: withReadOnly(mounts, [...repositories.flatMap(({ guarded }) => guarded), ...inputs, ...ownFiles()]),
    writable,
    repositories,
    sets,
    account: request.account ?? harness.account,
    tokenFile: tokenFileOf(harness),
    publish,
  };
  return { plan, given };
}

function withYolo(args: string[], command: string[], agent: Agent): string[] {
  const flags = agent.yolo.filter((flag) => !args.includes(flag) && !command.includes(flag));
  return args.toSpliced(agent.subcommands?.includes(args[0] ?? "") ? 1 : 0, 0, ...flags);
}

function chooseMounts(
  request: Request,
  harness: Harness,
): Pick<Plan, "workspace" | "repositories" | "mounts" | "writable"> {
  const workspace = currentDirectory();
  const forbidden = protectedPaths(everyTokenFile(harness));
  const asked = [mountOf(workspace, true), ...request.addDir.map(addedDirectory).flatMap(withMountsBelow)];
  refuseOverlaps(asked, forbidden);

  const found = findGitLayout(workspace);
  // A repository that may not be mounted, such as one for dotfiles at $HOME, is left out.
  const own = found && ![found.root, found.commonDirectory].some((path) => overlap(path, forbidden)) ? [found] : [];
  const mounts = own[0] ? withRepository(asked, own[0], workspace, forbidden) : asked;
  const writable = mounts.filter((mount) => mount.writable).map((mount) => mount.path);
  const added = asked
    .filter(({ path, writable }) => writable && path !== own[0]?.root && entryAt(join(path, ".git")))
    .flatMap(({ path }) => findGitLayout(path) ?? []);
  const repositories = [...own, ...added].map((layout) => ({
    ...layout,
    guarded: layout.guarded.filter((path) => isWithinAny(path, writable)),
  }));
  return { workspace, repositories, mounts, writable };
}

/** Adds what git needs of the workspace's repository. */
function withRepository(asked: Mount[], git: GitLayout, workspace: string, forbidden: Protected[]): Mount[] {
  const mounts = [...asked];
  const isMounted = (path: string): boolean => mounts.some((mount) => isWithin(path, mount.path));
  const { writable } = asked.findLast((mount) => mount.path === workspace) as Mount;
  if (!isMounted(git.commonDirectory) && existsSync(git.commonDirectory))
    mounts.push(mountOf(git.commonDirectory, writable));
  // Git needs the whole work tree, or it would take every other file for deleted.
  if (!isMounted(git.root)) mounts.unshift(...withMountsBelow(mountOf(git.root, false)));
  for (const file of worktreeGitFiles(git.commonDirectory))
    if (!isMounted(file) && !overlap(file, forbidden)) mounts.push(mountOf(file, false));
  return mounts;
}

function currentDirectory(): string {
  try {
    return process.cwd();
  } catch (error) {
    throw new AgsError(`the current directory cannot be used (${errorCode(error)})`, "cd to one that exists");
  }
}
