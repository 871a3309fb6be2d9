import { join } from "node:path";
import { loginHostsOf } from "../agents/logins/providers.ts";
import { toFailure } from "../handoff/errors.ts";
import { type Policy, ruleNames } from "../handoff/policy.ts";
import { filesIn } from "../host/files.ts";
import { npmRegistry } from "../host/npm.ts";
import type { Environment } from "../host/programs.ts";
import type { InputFile } from "../workspace/mounts.ts";
import { inputFile } from "../workspace/mounts.ts";
import { baseUrlsFor, builtInRules, hostOfUrl, readOnlyHosts } from "./default-policy.ts";
import { callerGrant, envFlagGrant, isSet, policyGrants, takeFromCaller } from "./grants.ts";
import { configDirectories, type Harness } from "./harness.ts";
import { readManifest } from "./manifest.ts";
import type { GivenValues, Grant, Plan, Request } from "./plan.ts";
import type { PolicyFile } from "./policy-file.ts";
import { parseAllowed } from "./request-checks.ts";

export interface Access
  extends Pick<Plan, "grants" | "manifest" | "policyFile" | "basePolicy" | "policy" | "baseUrls" | "npmRegistry"> {
  given: GivenValues;
  /** Grants from a variable that the caller lacks. */
  unset: Grant[];
}

/** Which names and hosts a launch gets. Whatever is wrong in a file goes into `problems`. */
export async function planAccess(
  request: Request,
  harness: Harness,
  writable: string[],
  problems: string[],
): Promise<Access> {
  const { agent } = harness;
  const lockdown = request.lockdown === true;
  const allowed = request.allow.map(parseAllowed);
  const directories = configDirectories(request.conductor !== undefined);
  const caller = request.conductor?.callerEnvironment ?? process.env;
  // A conductor's caller decides where nothing goes, and supplies only what the harness names.
  const ambient = request.conductor ? {} : caller;
  const input = (path: string | undefined): InputFile | undefined =>
    path === undefined ? undefined : inputFile(path, writable);
  const hasGrants = !lockdown && !request.login;
  const manifest = !hasGrants ? undefined : input(request.manifest ?? harness.manifest);
  const policyFile = input(request.policy ?? harness.policy ?? defaultPolicyFile(directories));

  const registry = lockdown ? undefined : await npmRegistry(writable);
  const baseUrls = baseUrlsFor(agent, ambient);
  const keys = request.login ? [] : agent.keys.filter((name) => isSet(ambient, name));
  const gateways = Object.values(baseUrls).flatMap((url) => hostOfUrl(url) ?? []);
  const lockedHosts = keys.length > 0 ? [] : [...agent.hosts, ...(agent.login?.own?.refreshHosts ?? [])];
  const basePolicy: Policy = {
    open: !lockdown && (request.network ?? harness.network) === "open",
    lockdown,
    allow: lockdown ? gateways : [...allowed, ...harness.allow, ...gateways],
    providers: lockdown ? lockedHosts : [...agent.hosts, ...agent.loginHosts],
    loginHosts: loginHostsOf({ providers: agent.login?.held?.providers ?? [] }),
    readOnly: lockdown ? [] : readOnlyHosts(agent, registry),
    rules: builtInRules(baseUrls, registry),
    upstreams: [],
  };
  const userPolicy = policyFile && (await readUserPolicy(policyFile, problems));

  const given: GivenValues = new Map();
  const layers = [
    manifest || !hasGrants ? [] : policyGrants(userPolicy?.rules ?? [], ambient),
    keys.map((name) => callerGrant(name, "provider key", "auto")),
    hasGrants ? keptGrants(harness, caller) : [],
    (manifest && orProblem(problems, () => readManifest(manifest, given, problems))) ?? [],
    request.env.map((flag) => envFlagGrant(flag, caller, given)),
  ];
  const grants = [...new Map(layers.flat().map((grant) => [grant.name, grant])).values()];
  // A policy that was asked for by name is meant to be used. Sets are not known yet, so they may supply it.
  if (userPolicy && request.policy && !manifest && request.sets.length === 0)
    problems.push(...missingSecrets(userPolicy, grants));
  const unset = takeFromCaller(grants, caller, given);
  return {
    grants,
    given,
    unset,
    manifest,
    policyFile,
    basePolicy,
    policy: mergePolicy(basePolicy, userPolicy),
    baseUrls,
    npmRegistry: registry,
  };
}

export function defaultPolicyFile(directories: string[]): string | undefined {
  const directory = directories.find((path) => filesIn(path).includes("policy.json"));
  return directory && join(directory, "policy.json");
}

function keptGrants(harness: Harness, caller: Environment): Grant[] {
  return harness.keep.filter((name) => Object.hasOwn(caller, name)).map((name) => callerGrant(name, "keep", "auto"));
}

function missingSecrets(file: PolicyFile, grants: Grant[]): string[] {
  const granted = new Set(grants.map((grant) => grant.name));
  return file.rules.flatMap((rule) =>
    ruleNames(rule)
      .filter((name) => !granted.has(name))
      .map((name) => `${rule.place}: the secret ${name} is missing; export it, or grant it with -0`),
  );
}

/** An unreadable file is one problem among the rest. */
export function orProblem<Result>(problems: string[], read: () => Result): Result | undefined {
  try {
    return read();
  } catch (error) {
    const { message, hint } = toFailure(error);
    problems.push(`${message}; ${hint}`);
    return undefined;
  }
}

export async function readUserPolicy(file: InputFile, problems: string[]): Promise<PolicyFile | undefined> {
  const { readPolicyFile } = await import("./policy-file.ts");
  return orProblem(problems, () => readPolicyFile(file.path, problems));
}

/** Under lockdown a file may reroute the provider, and nothing more. */
export function mergePolicy(base: Policy, file: PolicyFile | undefined): Policy {
  if (!file) return base;
  if (base.lockdown) return { ...base, upstreams: file.upstreams };
  return {
    ...base,
    allow: [...base.allow, ...file.allow],
    rules: [...file.rules, ...base.rules],
    upstreams: file.upstreams,
  };
}
