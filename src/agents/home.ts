// Which stored state, caches and logins a run gets.
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { INSIDE } from "../handoff/container.ts";
import { usageError } from "../handoff/errors.ts";
import { entryAt, filesIn } from "../host/files.ts";
import { makePrivateDirectory } from "../host/locations.ts";
import type { Bind } from "../podman/run-arguments.ts";
import { asPath, toBytes } from "../workspace/bytes.ts";
import { removeTree, reopen } from "../workspace/hostile-files.ts";
import { storeFor } from "../workspace/store.ts";
import type { Agent } from "./agent.ts";
import type { LoginPlan } from "./logins/providers.ts";
import { markAsCurrent, upgradeHome } from "./older-homes.ts";
import { cacheFor, loginsOf, namedHomes, ownLoginOf, workspaceHome, workspaceLogins } from "./places.ts";

export interface HomeRequest {
  name: string;
  workspace: string;
  /** From `--home`. */
  home?: string;
  lockdown?: boolean;
  /** Whether the run is only for logging in. */
  login?: boolean;
}

export interface HomePlan {
  /** The directory of stored state. Under lockdown the agent gets a copy of it, or without one an empty home. */
  state?: string;
  named?: string;
  cache?: string;
  /** Where an agent that keeps its own login keeps it. */
  ownLogin?: string;
}

/** `hasKey` says that the caller has an API key for this agent, so that under lockdown no login is needed. */
export function planHome({ name, workspace, home, lockdown }: HomeRequest, agent: Agent, hasKey: boolean): HomePlan {
  if (home !== undefined && agent.state.length === 0)
    throw usageError(`${agent.name} keeps nothing between runs, so --home has no use`, "leave --home out");
  const named = home === undefined ? undefined : join(namedHomes(), home);
  if (named && lockdown && !existsSync(named))
    throw usageError(`there is no home named ${home} to copy`, "`ags state list` shows them all");
  return {
    state: named ?? (lockdown || agent.state.length === 0 ? undefined : workspaceHome(name, workspace)),
    named: home,
    cache: lockdown ? undefined : cacheFor(name, workspace),
    ownLogin: agent.login?.own && !(lockdown && hasKey) ? ownLoginOf(name) : undefined,
  };
}

export function planLogins({ name, workspace, lockdown, login }: HomeRequest, agent: Agent): LoginPlan | undefined {
  const providers = agent.login?.held?.providers;
  const [shared, own] = [loginsOf(name), workspaceLogins(storeFor(name, workspace))];
  if (!providers) return undefined;
  if (lockdown) return { providers, directories: [shared] };
  return login
    ? { providers, directories: [shared], saveIn: shared }
    : { providers, directories: [own, shared], saveIn: own };
}

export function hasOwnLogin(ownLogin: string | undefined, { login }: Agent): boolean {
  return Boolean(ownLogin && login?.own && entryAt(join(ownLogin, basename(login.own.inHome)))?.size);
}

/** All of a harness's workspaces share this directory, so nothing but the login may last there. No agent may be using it. */
export function tidyOwnLogin({ ownLogin }: HomePlan, { login }: Agent): void {
  if (!ownLogin || !login?.own || !existsSync(ownLogin)) return;
  reopen(ownLogin);
  const file = join(ownLogin, basename(login.own.inHome));
  for (const name of readdirSync(ownLogin, "latin1")) {
    const path = `${toBytes(ownLogin)}/${name}`;
    if (path !== toBytes(file) || !entryAt(file)?.isFile()) removeTree(asPath(path));
  }
}

/** Makes the directories. Returns advice for a workspace's first launch, if an older home has its history. */
export async function prepareHome(harness: string, { state, named }: HomePlan): Promise<string | undefined> {
  await upgradeHome(harness);
  if (named) await upgradeHome(named);
  if (!state || existsSync(state)) return undefined;
  if (named) markAsCurrent(named);
  makePrivateDirectory(state);
  if (named || filesIn(join(namedHomes(), harness)).length === 0) return undefined;
  return `each workspace has a home of its own; for your earlier history, run: ags ${harness} --home ${harness}`;
}

/** `throwaway` is a directory that is removed when the run ends. */
export function homeBinds({ state, cache, ownLogin }: HomePlan, agent: Agent, throwaway: string | undefined): Bind[] {
  const bind = (source: string, target: string, writable = true): Bind => ({
    source: makePrivateDirectory(source),
    target,
    writable,
  });
  const own = agent.login?.own;
  const binds = [
    ...(agent.state.length > 0 ? [bind(throwaway ?? (state as string), INSIDE.state)] : []),
    ...(throwaway && state ? [bind(state, INSIDE.stateToCopy, false)] : []),
    ...(cache ? [bind(cache, INSIDE.cache)] : []),
  ];
  if (!ownLogin || !own) return binds;
  if (own.variable) return [...binds, bind(ownLogin, INSIDE.ownLogin)];
  // The agent has no setting for where this file is. When it cannot replace a mounted file, it writes it in place.
  const file = join(makePrivateDirectory(ownLogin), basename(own.inHome));
  if (!entryAt(file)) writeFileSync(file, "", { mode: 0o600, flag: "a" });
  // Podman would make the directory as another user. A link that the agent left there leads only into the container.
  const parent = join(binds[0]?.source as string, dirname(own.inHome));
  if (!entryAt(parent)) makePrivateDirectory(parent);
  return [...binds, { source: file, target: join(INSIDE.state, own.inHome), writable: true }];
}
