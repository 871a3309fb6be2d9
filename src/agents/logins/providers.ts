// The subscription logins that ags holds on the host. Claude.ai's and Google's are not among them: see docs/homes.md.

export type ProviderName = "openai" | "openai-apps" | "xai";

export interface LoginProvider {
  authHost: string;
  tokenPath: string;
  /** The paths of each host at which the access token may be used. */
  apis: Record<string, string[]>;
  /** Four characters that mark its placeholders. */
  mark: string;
}

export const LOGIN_PROVIDERS: Record<ProviderName, LoginProvider> = {
  openai: {
    authHost: "auth.openai.com",
    tokenPath: "/oauth/token",
    apis: { "chatgpt.com": ["/backend-api/**"], "api.openai.com": ["/v1/**"] },
    mark: "oai1",
  },
  // OpenAI's sign-in for other makers' agents.
  "openai-apps": {
    authHost: "auth.openai.com",
    tokenPath: "/api/accounts/oauth/token",
    apis: { "api.openai.com": ["/v1/**"] },
    mark: "oai2",
  },
  xai: {
    authHost: "auth.x.ai",
    tokenPath: "/oauth2/token",
    apis: { "api.x.ai": ["/v1/**"], "cli-chat-proxy.grok.com": ["/**"] },
    mark: "xai1",
  },
};

/** Which logins a run may use, and where they are. It holds no token. */
export interface LoginPlan {
  providers: ProviderName[];
  /** The directories to look in. The first that has a provider's login is used. */
  directories: string[];
  /** Where a login that is made during the run goes. Without it, none may be made. */
  saveIn?: string;
}

export function loginHostsOf({ providers }: Pick<LoginPlan, "providers">): string[] {
  const hosts = providers.flatMap((name) => [
    LOGIN_PROVIDERS[name].authHost,
    ...Object.keys(LOGIN_PROVIDERS[name].apis),
  ]);
  return [...new Set(hosts)];
}
