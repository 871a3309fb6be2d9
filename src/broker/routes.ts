import { type Endpoint, formatEndpoint, parseEndpoint, parsePattern } from "../handoff/endpoint.ts";
import { activeRules, coveringPatterns, type GrantedName, type Policy, splitAccess } from "../handoff/policy.ts";
import { type Credential, makeCredentials, type Secret } from "./credentials.ts";
import { Masker } from "./mask.ts";

/** Which addresses a name may resolve to: public ones, private networks too, or any at all. */
export type Reach = "public" | "private" | "any";

/** Stands for a host that is one of a set's values. */
export const A_SETS_DATABASE = "(a set's database)";

export interface Route {
  target: Endpoint;
  /** What passes without a credential. */
  access: "all" | "read-only" | "none";
  /** The paths of a read-only host that take a POST. */
  readingPosts?: string[];
  credentials: Credential[];
  /** Whether the broker stands in here for a login that the host holds. */
  isLoginHost: boolean;
  /** Made on first use. Absent where no credential goes. */
  masker?: () => Masker;
  dial: Endpoint;
  reach: Reach;
  /** The policy's own words for this host, which carry nothing that the agent chose. */
  pattern?: string;
}

export interface RouteInputs {
  policy: Policy;
  /** Hosts from `ags proxy allow`. */
  added: string[];
  /** The servers that `-1` sets name. */
  databases: string[];
  names: GrantedName[];
  secrets: Map<string, Secret>;
}

/** Every decision about where a connection may go. A change makes a new table. */
export class Routes {
  readonly #open: boolean;
  readonly #access: Map<string, Route["access"]>;
  readonly #readingPosts: Map<string, string[]>;
  readonly #named: Set<string>;
  readonly #databases: Set<string>;
  readonly #loginHosts: Set<string>;
  readonly #credentials = new Map<string, Credential[]>();
  readonly #maskers = new Map<Credential[], Masker>();
  readonly #upstreams: Map<string, string>;
  #hosts: Set<string> | undefined;
  /** The hosts that are signed in to, by the broker or by the agent with a direct grant. */
  readonly signedInHosts: string[];

  constructor({ policy, added, databases, names, secrets }: RouteInputs) {
    const active = activeRules(policy.rules, names);
    const allowed = [...policy.allow, ...added, ...databases];
    const { brokered, access } = splitAccess({ ...policy, allow: allowed }, active, (name) => secrets.has(name));
    for (const credential of makeCredentials([...brokered], secrets)) {
      this.#credentials.get(credential.rule.host)?.push(credential) ??
        this.#credentials.set(credential.rule.host, [credential]);
    }
    this.#access = access;
    this.#readingPosts = new Map(policy.readOnly);
    this.#named = new Set([...allowed, ...active.filter((rule) => !rule.builtIn).map((rule) => rule.host)]);
    this.#open = policy.open;
    this.#loginHosts = new Set(policy.loginHosts);
    this.#databases = new Set(databases);
    this.#upstreams = new Map(policy.upstreams);
    this.signedInHosts = [...new Set(active.map((rule) => rule.host))];
  }

  route(target: Endpoint): Route {
    const key = formatEndpoint(target);
    const patterns = coveringPatterns(key);
    const ruled = patterns.find((pattern) => this.#credentials.has(pattern));
    const allowed = patterns.find((pattern) => this.#access.get(pattern) === "all");
    const credentials = this.#credentials.get(ruled ?? "") ?? [];
    const upstream = patterns.map((pattern) => this.#upstreams.get(pattern)).find(Boolean);
    const access = allowed || this.#open ? "all" : (this.#access.get(key) ?? "none");
    return {
      target,
      access,
      readingPosts: this.#readingPosts.get(key),
      credentials,
      isLoginHost: this.#loginHosts.has(key),
      masker: ruled === undefined ? undefined : () => this.#maskerFor(credentials),
      dial: parseEndpoint(upstream ?? "") ?? target,
      reach: upstream || this.#named.has(key) ? "any" : this.#open ? "private" : "public",
      pattern: this.#databases.has(key)
        ? A_SETS_DATABASE
        : (ruled ?? allowed ?? (this.#access.has(key) || this.#loginHosts.has(key) ? key : undefined)),
    };
  }

  credentials(): Credential[] {
    return [...this.#credentials.values()].flat();
  }

  /** Every host that something may reach. */
  patterns(): Endpoint[] {
    return [...new Set([...this.#credentials.keys(), ...this.#access.keys(), ...this.#loginHosts])].flatMap(
      (pattern) => parsePattern(pattern) ?? [],
    );
  }

  /** Whether some port of this host, or of this wildcard, may be reached. */
  hasHost(host: string): boolean {
    this.#hosts ??= new Set(this.patterns().map((pattern) => pattern.host));
    return this.#hosts.has(host);
  }

  /** The hosts that must come to the broker even in an open network. */
  brokersOwn(): Endpoint[] {
    const hosts = new Set([
      ...this.#credentials.keys(),
      ...this.#upstreams.keys(),
      ...this.#named,
      ...this.#loginHosts,
    ]);
    // These are written to a file, and a set's host is one of its values.
    return [...hosts].filter((host) => !this.#databases.has(host)).flatMap((host) => parseEndpoint(host) ?? []);
  }

  #maskerFor(credentials: Credential[]): Masker {
    const values = (): string[] =>
      credentials.flatMap(({ secrets }) => secrets.flatMap(({ value, earlier }) => [value, value.trim(), ...earlier]));
    const masker = this.#maskers.get(credentials) ?? new Masker([...new Set(values())]);
    this.#maskers.set(credentials, masker);
    return masker;
  }
}
