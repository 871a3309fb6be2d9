// What the agent holds in the place of a login's tokens, and how a provider's answer becomes a login.
import { PLACEHOLDER_SUFFIX } from "../../handoff/placeholder.ts";
import { isSettings } from "../../handoff/settings.ts";
import { LOGIN_PROVIDERS, type ProviderName } from "./providers.ts";
import type { Login } from "./store.ts";

export type Claims = Record<string, unknown>;

export interface Placeholders {
  access: string;
  refresh: string;
  id: string;
  /** Who is logged in. None of it is secret. */
  claims: Claims;
  clientId: string;
  scope?: string;
}

/** The year 2100, in seconds. The broker refreshes the real token, so the agent never needs to. */
export const NEVER = 4_102_444_800;
export const OPENAI_ACCOUNT = "https://api.openai.com/auth";

/** The claims that the agents read, with those that they read inside each. */
const KEPT_CLAIMS: Record<string, string[]> = {
  sub: [],
  email: [],
  principal_type: [],
  principal_id: [],
  "https://api.openai.com/profile": ["email"],
  [OPENAI_ACCOUNT]: `chatgpt_plan_type chatgpt_user_id user_id chatgpt_account_id chatgpt_account_user_id
    chatgpt_account_is_fedramp`.split(/\s+/),
};

/** Empty if the token is not a JWT. */
export function claimsOf(token = ""): Claims {
  try {
    const claims = JSON.parse(Buffer.from(token.split(".")[1] ?? "", "base64url").toString());
    return isSettings(claims) ? claims : {};
  } catch {
    return {};
  }
}

function keptClaims(tokens: (string | undefined)[]): Claims {
  const kept: Claims = {};
  for (const claims of tokens.map(claimsOf)) {
    for (const [name, inner] of Object.entries(KEPT_CLAIMS)) {
      const value = claims[name];
      if (typeof value === "string" && inner.length === 0) kept[name] = value;
      if (!isSettings(value) || inner.length === 0) continue;
      const known = Object.entries(value).filter(([key]) => inner.includes(key));
      kept[name] = { ...(kept[name] as Claims | undefined), ...Object.fromEntries(known) };
    }
  }
  return kept;
}

/** pi decodes with `atob`, which takes neither `-` nor `_`. Without these characters, base64url has none. */
function encode(value: object): string {
  const asEscape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return Buffer.from(JSON.stringify(value).replace(/[^ -}]|[>?]/g, asEscape)).toString("base64url");
}

const endingOf = (provider: ProviderName): string => LOGIN_PROVIDERS[provider].mark + PLACEHOLDER_SUFFIX;

export const isPlaceholderOf = (provider: ProviderName, token: string): boolean => token.endsWith(endingOf(provider));

export function placeholdersFor(provider: ProviderName, { access, id, clientId, scope }: Login): Placeholders {
  const claims = keptClaims([access, id]);
  const token = [encode({ alg: "RS256", typ: "JWT" }), encode({ ...claims, exp: NEVER }), endingOf(provider)].join(".");
  return { access: token, id: token, refresh: `refresh-${endingOf(provider)}`, claims, clientId, scope };
}

/** A token goes into a header, so it must be fit for one. */
export const isToken = (value: unknown): value is string => typeof value === "string" && /^[!-~]{8,16384}$/.test(value);

const USUAL_LIFE_SECONDS = 3600;

export function expiryOf(access: string, now: number, seconds?: unknown): number {
  const { exp } = claimsOf(access);
  if (typeof seconds === "number") return now + seconds * 1000;
  return typeof exp === "number" ? exp * 1000 : now + USUAL_LIFE_SECONDS * 1000;
}

/** Undefined if the answer has an unknown shape. What it leaves out is taken from `known`. */
export function loginFrom(answer: unknown, known: Partial<Login>, now: number): Login | undefined {
  if (!isSettings(answer)) return undefined;
  const { access_token: access, refresh_token: refresh = known.refresh, id_token: id = known.id, scope } = answer;
  const { clientId, resource } = known;
  if (!isToken(access) || !isToken(refresh) || !clientId) return undefined;
  return {
    access,
    refresh,
    id: isToken(id) ? id : undefined,
    expires: expiryOf(access, now, answer.expires_in),
    issued: now,
    clientId,
    scope: typeof scope === "string" ? scope : known.scope,
    resource,
  };
}
