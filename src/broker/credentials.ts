import { throwProblems } from "../handoff/errors.ts";
import { headerProblem, NAME_IN_TEMPLATE, type Rule, ruleNames } from "../handoff/policy.ts";

export interface Secret {
  value: string;
  placeholder: string;
  /** Values from before a reload, which may still work and so are still masked. */
  earlier: string[];
}

/** A rule with its values filled in. */
export interface Credential {
  rule: Rule;
  /** Lower case. */
  header: string;
  value: string;
  names: string[];
  secrets: Secret[];
}

export function makeCredentials(rules: Rule[], secrets: Map<string, Secret>): Credential[] {
  const problems = new Set<string>();
  const credentials = rules.map((rule): Credential => {
    const text = rule.value.replace(NAME_IN_TEMPLATE, (_, name: string) => {
      const { value } = secrets.get(name) as Secret;
      const fault = value.trim() === "" ? "is empty" : headerProblem(value);
      if (fault) problems.add(`${rule.place ?? `the rule for ${rule.host}`}: the value of ${name} ${fault}`);
      return value;
    });
    // Base64 has no colon, so a template with one is a user and password that are still to be encoded.
    const value = /^Basic .*:/.test(rule.value)
      ? `Basic ${btoa(text.slice("Basic ".length).replace(/[^\t -~]/g, ""))}`
      : text;
    const names = ruleNames(rule);
    return {
      rule,
      header: rule.header.toLowerCase(),
      value,
      names,
      secrets: names.map((name) => secrets.get(name) as Secret),
    };
  });
  throwProblems([...problems], "correct the value at its source");
  return credentials;
}
