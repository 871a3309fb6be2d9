import type { Agent } from "../agents/agent.ts";
import { AGENTS } from "../agents/agents.ts";
import { collectSetUp } from "../agents/set-up/collect.ts";
import { activeRules, coveringPatterns, ruleNames, splitAccess } from "../handoff/policy.ts";
import { makePlan } from "../plan/make-plan.ts";
import { itemTitle, type Request } from "../plan/plan.ts";
import { describePrivate } from "../workspace/describe.ts";
import { expectedGrants } from "./grant-rows.ts";
import { print, printJson, section } from "./output.ts";

export async function explain(request: Request, json: boolean | undefined): Promise<void> {
  const { plan, given } = await makePlan(request);
  const { policy } = plan;
  const grants = expectedGrants(plan.grants, given, policy);
  const held = new Set(grants.filter(({ delivery }) => delivery === "brokered").map(({ name }) => name));
  const { brokered, access } = splitAccess(policy, activeRules(policy.rules, plan.grants), (name) => held.has(name));
  const isAllowed = (host: string): boolean => coveringPatterns(host).some((pattern) => access.get(pattern) === "all");
  const rules = policy.rules
    .filter((rule) => brokered.has(rule) || !rule.builtIn)
    .map((rule) => ({
      host: rule.host,
      header: rule.header,
      names: ruleNames(rule),
      methods: rule.methods,
      paths: rule.paths,
      active: brokered.has(rule),
    }));
  const ownCopies = await describePrivate(plan);
  const agent = AGENTS.get(plan.agent) as Agent;
  const { came = [], stayed = [] } = plan.setUp ? collectSetUp(agent, plan.setUp, plan) : {};
  const description = {
    name: plan.name,
    agent: plan.agent,
    harness: plan.harness,
    command: [...plan.command, ...plan.args],
    image: plan.image,
    tokenFile: plan.tokenFile,
    workspace: plan.workspace,
    grants,
    sets: plan.sets,
    mounts: plan.mounts.map(({ path, writable }) => ({ path, writable })),
    private: ownCopies,
    home: plan.home,
    setUp: { came, stayed: stayed.map(({ what, reason }) => ({ what, reason })) },
    loginHosts: policy.loginHosts,
    network: policy.open ? "open" : "closed",
    lockdown: policy.lockdown,
    allow: [...access.keys()].filter(isAllowed),
    readOnly: [...access.keys()].filter((host) => !isAllowed(host)),
    upstreams: policy.upstreams.map(([host, upstream]) => ({ host, upstream })),
    rules,
    publish: plan.publish,
  };
  if (json) return printJson(description);

  const facts = {
    agent: plan.agent,
    harness: plan.harness,
    command: description.command.join(" "),
    image: plan.image,
    "token file": plan.tokenFile,
  };
  const { state, cache, ownLogin } = plan.home;
  const stored = { [policy.lockdown ? "home, copied" : "home"]: state, caches: cache, "own login": ownLogin };
  const sections = [
    section(
      plan.name,
      Object.entries(facts).flatMap(([label, text]) => (text ? [[label, text]] : [])),
    ),
    section("Grants", [
      ...grants.map(({ name, delivery, source }) => [name, delivery, source]),
      ...plan.sets.map((set) => [
        "every field",
        set.delivery,
        `${itemTitle(set)} (${set.delivery === "direct" ? "-1" : "-0"})`,
      ]),
    ]),
    section("Mounts", [
      ...plan.mounts.map(({ path, writable }) => [writable ? "read-write" : "read-only", path]),
      ...ownCopies.map(({ kind, path, reason }) => [kind, reason ? `${path} (${reason})` : path]),
      ...Object.entries(stored).flatMap(([kind, path]) => (path ? [[kind, path]] : [])),
    ]),
    ...(plan.setUp
      ? [
          section("Your set-up", [
            ...came.map((what) => ["comes", what]),
            ...stayed.map(({ what, reason }) => ["stays", `${what} (${reason})`]),
          ]),
        ]
      : []),
    section(`Network: ${description.network}${policy.lockdown ? ", lockdown" : ""}`, [
      ...rules.map(({ host, header, names, methods, paths, active: isActive }) => [
        isActive ? "rule" : "inactive rule",
        `${host} gets ${header} from ${names.join(", ")}${methods || paths ? ` on ${[...(methods ?? []), ...(paths ?? [])].join(" ")}` : ""}`,
      ]),
      ...policy.loginHosts.map((host) => ["login", `${host} gets a held login in the place of its placeholder`]),
      ...description.allow.map((host) => ["allowed", host]),
      ...(policy.open ? [["allowed", "everything else"]] : description.readOnly.map((host) => ["read-only", host])),
      ...policy.upstreams.map(([host, upstream]) => ["rerouted", `${host} to ${upstream}`]),
      ...plan.publish.map(({ hostPort, port }) => [
        "published",
        `${port} on ${hostPort ? `127.0.0.1:${hostPort}` : "a free port of 127.0.0.1"}`,
      ]),
    ]),
  ];
  if (plan.sets.length > 0) sections.push("A set's names, and the hosts that they open, show in `ags check`.");
  return print(sections.join("\n\n"));
}
