import type { Agent } from "../agents/agent.ts";
import { PROVIDER_KEYS } from "../agents/providers.ts";
import { formatEndpoint, parseEndpoint } from "../handoff/endpoint.ts";
import { AgsError } from "../handoff/errors.ts";
import type { Policy, Rule } from "../handoff/policy.ts";
import type { Environment } from "../host/programs.ts";

// The Go module proxy is left out: it fetches from any host that a path names.
const READ_ONLY_HOSTS = [
  "api.github.com",
  "codeload.github.com",
  "raw.githubusercontent.com",
  "objects.githubusercontent.com",
  "release-assets.githubusercontent.com",
  "patch-diff.githubusercontent.com",
  "github-cloud.githubusercontent.com",
  "results-receiver.actions.githubusercontent.com",
  // Actions keeps logs and artifacts in these. A wildcard would take in strangers' storage accounts.
  ...Array.from({ length: 20 }, (_, number) => `productionresultssa${number}.blob.core.windows.net`),
  "repo.yarnpkg.com",
  "nodejs.org",
  "pypi.org",
  "files.pythonhosted.org",
  "crates.io",
  "index.crates.io",
  "static.crates.io",
  "static.rust-lang.org",
  "repo.maven.apache.org",
  "repo1.maven.org",
  "rubygems.org",
  "index.rubygems.org",
];

export function hostOfUrl(text: string): string | undefined {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  const endpoint = url && parseEndpoint(url.host, url.protocol === "http:" ? 80 : 443);
  return endpoint && formatEndpoint(endpoint);
}

export function readOnlyHosts(agent: Agent, npmRegistry: string | undefined): Policy["readOnly"] {
  const posts = new Map(
    [...READ_ONLY_HOSTS, ...(agent.readOnlyHosts ?? [])].map((host): [string, string[]] => [host, []]),
  );
  posts.set("github.com", ["/*/*/git-upload-pack", "/*/*/info/lfs/objects/batch"]);
  for (const host of ["registry.yarnpkg.com", hostOfUrl(npmRegistry ?? "")])
    if (host) posts.set(host, ["/**/-/npm/v1/security/**", "/-/npm/v1/security/**"]);
  return [...posts];
}

/** The caller's `*_BASE_URL` variables that concern this agent. */
export function baseUrlsFor(agent: Agent, caller: Environment): Record<string, string> {
  const urls: Record<string, string> = {};
  for (const variable of agent.keys.flatMap((key) => PROVIDER_KEYS[key]?.baseUrl ?? [])) {
    const url = caller[variable];
    if (!url) continue;
    if (!/^https?:\/\/[^@?#]+$/.test(url) || !hostOfUrl(url)) {
      throw new AgsError(
        `${variable} is not a plain https:// URL`,
        "leave out any user, password or query, or unset it",
      );
    }
    urls[variable] = url;
  }
  return urls;
}

export function builtInRules(baseUrls: Record<string, string>, npmRegistry: string | undefined): Rule[] {
  const rule = (host: string, value: string, more: Partial<Rule> = {}): Rule => ({
    host,
    header: "Authorization",
    value,
    builtIn: true,
    ...more,
  });
  const npmHost = hostOfUrl(npmRegistry ?? "");
  return [
    ...["GH_TOKEN", "GITHUB_TOKEN"].flatMap((name) => [
      rule("api.github.com", `Bearer \${${name}}`),
      rule("uploads.github.com", `Bearer \${${name}}`),
      rule("github.com", `Basic x-access-token:\${${name}}`),
    ]),
    rule("gitlab.com", "Bearer ${GITLAB_TOKEN}", { paths: ["/api/**"] }),
    rule("gitlab.com", "Basic oauth2:${GITLAB_TOKEN}"),
    // With no known registry the token goes nowhere, rather than to the agent.
    rule(npmHost ?? "npm-registry.invalid", "Bearer ${NPM_TOKEN}"),
    ...Object.entries(PROVIDER_KEYS).map(([name, { host, header, scheme, baseUrl = "" }]) =>
      rule(hostOfUrl(baseUrls[baseUrl] ?? "") ?? host, `${scheme}\${${name}}`, { header }),
    ),
  ];
}
