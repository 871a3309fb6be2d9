// How each agent writes down a login. ags writes placeholders in that form, and reads real tokens from older homes.
import { isSettings } from "../../handoff/settings.ts";
import type { ProviderName } from "./providers.ts";
import type { Login } from "./store.ts";
import { type Claims, NEVER, OPENAI_ACCOUNT, type Placeholders } from "./tokens.ts";

export type Held = Partial<Record<ProviderName, Placeholders>>;
export type FoundLogin = { provider: ProviderName; key: string } & Partial<Record<keyof Login, unknown>>;

export interface LoginFile {
  /** Under the home. */
  path: string;
  providers: ProviderName[];
  /** Whether the file holds one login and nothing else. Otherwise each of its keys holds one. */
  isSingle?: boolean;
  entries(held: Held): Claims;
  loginsIn(file: Claims): FoundLogin[];
}

const CODEX_CLIENT = "app_EMoamEEZ73f0CkXaXp7hrann";
const GROK_CLIENT = "b1a00492-073a-47ea-816f-4c329264a828";
const XAI_ISSUER = "https://auth.x.ai";
const FAR_OFF = new Date(NEVER * 1000).toISOString();

const accountOf = ({ claims }: Placeholders): unknown =>
  (claims[OPENAI_ACCOUNT] as Claims | undefined)?.chatgpt_account_id;

export const CODEX_LOGIN: LoginFile = {
  path: ".codex/auth.json",
  providers: ["openai"],
  isSingle: true,
  entries({ openai }) {
    if (!openai) return {};
    const { id, access, refresh, clientId } = openai;
    const tokens = { id_token: id, access_token: access, refresh_token: refresh, account_id: accountOf(openai) };
    const oauth_provenance = { issuer: "https://auth.openai.com", client_id: clientId };
    return {
      auth_mode: "chatgpt",
      OPENAI_API_KEY: null,
      tokens: { ...tokens, oauth_provenance },
      last_refresh: new Date().toISOString(),
    };
  },
  loginsIn({ tokens }) {
    if (!isSettings(tokens)) return [];
    const { id_token: id, access_token: access, refresh_token: refresh } = tokens;
    return [{ provider: "openai", key: "tokens", id, access, refresh, clientId: CODEX_CLIENT }];
  },
};

export const GROK_LOGIN: LoginFile = {
  path: ".grok/auth.json",
  providers: ["xai"],
  entries({ xai }) {
    if (!xai) return {};
    const { access, refresh, clientId, claims } = xai;
    const { sub = "", email, principal_type, principal_id } = claims;
    // Grok too writes a new login down as opted out of retention.
    const who = { user_id: sub, email, principal_type, principal_id, coding_data_retention_opt_out: true };
    const times = { create_time: new Date().toISOString(), expires_at: FAR_OFF };
    const issuer = { auth_mode: "oidc", oidc_issuer: XAI_ISSUER, oidc_client_id: clientId };
    return { [`${XAI_ISSUER}::${clientId}`]: { key: access, refresh_token: refresh, ...who, ...times, ...issuer } };
  },
  loginsIn: (file) =>
    Object.entries(file).flatMap(([key, entry]): FoundLogin[] => {
      if (!key.startsWith(`${XAI_ISSUER}::`) || !isSettings(entry)) return [];
      const { key: access, refresh_token: refresh, oidc_client_id: clientId = GROK_CLIENT } = entry;
      return [{ provider: "xai", key, access, refresh, clientId, expires: Date.parse(String(entry.expires_at)) }];
    }),
};

/** pi and opencode share a form, but not the providers' names. */
export function loginsByProvider(path: string, keys: Partial<Record<ProviderName, string>>): LoginFile {
  const named = Object.entries(keys) as [ProviderName, string][];
  const entryFor = (provider: ProviderName, held: Placeholders): Claims => ({
    type: "oauth",
    access: held.access,
    refresh: held.refresh,
    expires: NEVER * 1000,
    ...(provider === "openai" && { accountId: accountOf(held) }),
    ...(provider === "openai-apps" && { clientId: held.clientId, scopes: held.scope?.split(" ") }),
  });
  return {
    path,
    providers: named.map(([provider]) => provider),
    entries: (held) =>
      Object.fromEntries(
        named.flatMap(([provider, key]) => (held[provider] ? [[key, entryFor(provider, held[provider])]] : [])),
      ),
    loginsIn: (file) =>
      named.flatMap(([provider, key]): FoundLogin[] => {
        const entry = file[key];
        if (!isSettings(entry) || entry.type !== "oauth") return [];
        const { access, refresh, expires, scopes, clientId = provider === "xai" ? GROK_CLIENT : CODEX_CLIENT } = entry;
        const apps = provider === "openai-apps" && {
          resource: "https://api.openai.com/v1",
          scope: [scopes].flat().join(" "),
        };
        return [{ provider, key, access, refresh, expires, clientId, ...apps }];
      }),
  };
}
