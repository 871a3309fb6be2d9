/** Hosts here are in the form of `formatEndpoint`. */
export interface Rule {
  host: string;
  header: string;
  /** A template with `${NAME}` in it. */
  value: string;
  methods?: string[];
  paths?: string[];
  keepOwn?: boolean;
  builtIn?: boolean;
  /** FILE:LINE:COLUMN of a user's rule. */
  place?: string;
}

/** Where one run may connect, and which credential goes where. It holds names, never values. */
export interface Policy {
  open: boolean;
  lockdown: boolean;
  /** Hosts that the user named. */
  allow: string[];
  /** The agent's own hosts. */
  providers: string[];
  /** The hosts at which the broker stands in for a login that the host holds. */
  loginHosts: string[];
  /** With the paths at which a POST only reads. */
  readOnly: [host: string, posts: string[]][];
  rules: Rule[];
  /** Where to dial in place of a host. */
  upstreams: [host: string, upstream: string][];
}

export const NAME_IN_TEMPLATE = /\$\{([A-Za-z_][A-Za-z0-9_]*)\}/g;

export function ruleNames(rule: Pick<Rule, "value">): string[] {
  return [...rule.value.matchAll(NAME_IN_TEMPLATE)].map((match) => match[1] as string);
}

export function headerProblem(text: string): string | undefined {
  return /[^\t -~]/.test(text) ? "holds a line break or another character that a header cannot carry" : undefined;
}

/** The rules that are in force for these grants. A user's rule hides its host's built-in ones. */
export function activeRules(rules: Rule[], grants: Pick<GrantedName, "name" | "origin">[]): Rule[] {
  const origins = new Map(grants.map(({ name, origin }) => [name, origin]));
  // A name that a user's rule took from the caller serves the user's rules alone.
  const serves = (rule: Rule, name: string): boolean =>
    origins.has(name) && !(rule.builtIn && origins.get(name) === "policy");
  const granted = rules.filter((rule) => ruleNames(rule).every((name) => serves(rule, name)));
  const userHosts = new Set(granted.filter((rule) => !rule.builtIn).map((rule) => rule.host));
  return granted.filter(
    (rule) => !rule.builtIn || !coveringPatterns(rule.host).some((pattern) => userHosts.has(pattern)),
  );
}

/** Of the `active` rules, those that the broker fills in; and what passes to each host without a credential. */
export function splitAccess(
  policy: Policy,
  active: Rule[],
  isBrokered: (name: string) => boolean,
): { brokered: Set<Rule>; access: Map<string, "all" | "read-only"> } {
  const brokered = new Set(active.filter((rule) => ruleNames(rule).every(isBrokered)));
  const ruled = new Set([...brokered].map((rule) => rule.host));
  // A rule that narrows a provider's host is not undone by the default that allows it.
  const providers = policy.providers.filter((host) => !coveringPatterns(host).some((pattern) => ruled.has(pattern)));
  const direct = active.filter((rule) => !brokered.has(rule)).map((rule) => rule.host);
  const access = new Map<string, "all" | "read-only">(policy.readOnly.map(([host]) => [host, "read-only"]));
  for (const host of [...providers, ...direct, ...policy.allow]) access.set(host, "all");
  return { brokered, access };
}

/** The patterns that could cover `host`, most specific first. A wildcard needs one label or more. */
export function coveringPatterns(host: string): string[] {
  const patterns = [host];
  for (let dot = host.indexOf("."); dot > 0; dot = host.indexOf(".", dot + 1)) patterns.push(`*${host.slice(dot)}`);
  return patterns;
}

/** What became of one name. */
export interface GrantedName {
  name: string;
  delivery: "direct" | "brokered";
  /** A set's VAULT/ITEM, or the kind of grant. */
  origin: string;
  /** False for a manifest's literal. */
  isSecret: boolean;
}
