import { activeRules, type Policy, type Rule, ruleNames } from "../handoff/policy.ts";
import type { GivenValues, Grant, Source } from "../plan/plan.ts";
import { chooseDelivery } from "../vault/delivery.ts";

interface ExpectedGrant {
  name: string;
  delivery: string;
  source: string;
  /** Where a brokered value goes. */
  hosts: string[];
}

function describeSource(source: Source): string {
  if (source.kind === "caller") return `env://${source.variable}`;
  if (source.kind === "cmd") return `cmd://${source.command.join(" ")}`;
  return source.kind === "literal" ? "literal" : source.reference;
}

export function hostsByName(rules: Rule[]): Map<string, Set<string>> {
  const hosts = new Map<string, Set<string>>();
  for (const rule of rules) {
    for (const name of ruleNames(rule)) hosts.set(name, (hosts.get(name) ?? new Set<string>()).add(rule.host));
  }
  return hosts;
}

/** What a launch would decide, as far as that can be known without asking a vault. */
export function expectedGrants(grants: Grant[], given: GivenValues, policy: Policy): ExpectedGrant[] {
  const offers = grants.map((grant) => ({ ...grant, isSecret: true, value: given.get(grant.name) ?? "" }));
  const chosen = chooseDelivery(offers, new Set(policy.rules.flatMap(ruleNames)));
  const hosts = hostsByName(activeRules(policy.rules, chosen));
  return grants.map(({ name, source, origin, delivery: asked }, index) => {
    const delivery = chosen[index]?.delivery ?? "direct";
    const isUnknown =
      /(DATABASE|DIRECT|DB|POSTGRES|JDBC)\w*_UR[LI]/.test(name) &&
      delivery === "direct" &&
      asked === "auto" &&
      !given.has(name);
    return {
      name,
      delivery: isUnknown ? "brokered if postgres://" : delivery,
      source: `${describeSource(source)} (${origin})`,
      hosts: delivery === "brokered" ? [...(hosts.get(name) ?? [])] : [],
    };
  });
}
