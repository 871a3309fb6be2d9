import { controlClient } from "../broker/control.ts";
import { throwProblems } from "../handoff/errors.ts";
import { takeVariables } from "../handoff/payload.ts";
import { forbidCoreDumps } from "../host/libc.ts";
import { defaultPolicyFile, mergePolicy, orProblem, readUserPolicy } from "../plan/access.ts";
import { takeFromCaller } from "../plan/grants.ts";
import { missingPrograms, readManifest } from "../plan/manifest.ts";
import type { GivenValues, Grant, Plan } from "../plan/plan.ts";
import { vaultCalls } from "../vault/calls.ts";
import { Secrets } from "../vault/secrets.ts";
import { inputFile } from "../workspace/mounts.ts";
import { controlSocket, type Run } from "./registry.ts";

/** Runs in the user's own terminal, where a vault can prompt. Answers with the names that changed, and the manifest's new ones. */
export async function reload(run: Run): Promise<{ rotated: string[]; ignored: string[] }> {
  const broker = controlClient(controlSocket(run));
  const plan = (await broker("plan", null)) as Plan;
  const { names } = await broker("status", null);
  const brokered = names.filter(({ delivery }) => delivery === "brokered");
  const originOf = new Map(brokered.map(({ name, origin }) => [name, origin]));

  // A file that the agent could write is not read again.
  const problems: string[] = [];
  const { manifest } = plan;
  const created = defaultPolicyFile(plan.configDirectories);
  const policyFile = plan.policyFile ?? (created ? inputFile(created, plan.writable) : undefined);
  const policy =
    policyFile && !policyFile.hostile
      ? mergePolicy(plan.basePolicy, await readUserPolicy(policyFile, problems))
      : plan.policy;
  const given: GivenValues = new Map();
  const reread =
    manifest && !manifest.hostile ? orProblem(problems, () => readManifest(manifest, given, problems)) : undefined;
  throwProblems(
    [...problems, ...missingPrograms(reread ?? [], plan.writable)],
    "the run keeps its old policy and values",
  );

  const latest = reread ? [...plan.grants.filter(({ origin }) => origin !== "manifest"), ...reread] : plan.grants;
  const held = latest.filter(({ name, origin }) => originOf.get(name) === origin);
  // What this process cannot supply keeps its value.
  const unset = takeFromCaller(held, process.env, given);
  const isKept = (grant: Grant): boolean =>
    unset.includes(grant) || (grant.source.kind === "literal" && !given.has(grant.name));
  const vaultPlan = {
    ...plan,
    grants: held.filter((grant) => !isKept(grant)),
    sets: plan.sets.filter(({ delivery }) => delivery === "brokered"),
  };

  forbidCoreDumps();
  const secrets = new Secrets(vaultPlan, given, vaultCalls(vaultPlan));
  try {
    await secrets.fetch({ signal: new AbortController().signal });
    const found = await secrets.deliver({ only: [...originOf.keys()] });
    const accounted = new Set([...found, ...held].map(({ name }) => name));
    const gone = brokered.filter(({ name }) => !accounted.has(name));
    throwProblems(
      gone.map(({ name, origin }) => `${origin} no longer has ${name}`),
      `the run keeps its old values; to take one away, run: ags stop ${run.name}`,
    );
    const rotated = await broker("reload", { policy, values: takeVariables(secrets.brokeredFd) });
    const granted = new Set(names.map(({ name }) => name));
    return { rotated, ignored: latest.map(({ name }) => name).filter((name) => !granted.has(name)) };
  } finally {
    secrets.destroy();
  }
}
