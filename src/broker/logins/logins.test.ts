import { expect, test } from "vitest";
import { CODEX_LOGIN, GROK_LOGIN, loginsByProvider } from "../../agents/logins/agent-files.ts";
import {
  claimsOf,
  isPlaceholderOf,
  loginFrom,
  NEVER,
  OPENAI_ACCOUNT,
  placeholdersFor,
} from "../../agents/logins/tokens.ts";
import { loginUseOf } from "./admission.ts";

const jwt = (claims) => `e30.${Buffer.from(JSON.stringify(claims)).toString("base64url")}.real-signature`;
const claims = {
  email: "zoë???>>>~~~@example.test",
  sid: "private",
  [OPENAI_ACCOUNT]: { chatgpt_account_id: "account", more: "private" },
};
const login = { access: jwt(claims), refresh: "real-refresh", clientId: "client", expires: 2, issued: 1 };
const held = placeholdersFor("openai", login);

test("a placeholder keeps only the claims that agents read, in a form that atob takes", () => {
  expect(claimsOf(held.access)).toEqual({
    email: claims.email,
    exp: NEVER,
    [OPENAI_ACCOUNT]: { chatgpt_account_id: "account" },
  });
  expect(JSON.parse(atob(held.access.split(".")[1]))).toEqual(claimsOf(held.access));
  expect(JSON.stringify(held)).not.toMatch(/real-|private/);
  expect([isPlaceholderOf("openai", held.refresh), isPlaceholderOf("xai", held.refresh)]).toEqual([true, false]);
});

test("a refresh's answer keeps what it leaves out, and its life comes from the answer, the token or an hour", () => {
  const read = (answer) => loginFrom({ access_token: "new-access", ...answer }, login, 1000);
  expect(read({})).toMatchObject({ access: "new-access", refresh: "real-refresh", issued: 1000, expires: 3_601_000 });
  expect(read({ expires_in: 5 }).expires).toBe(6000);
  expect(read({ access_token: jwt({ exp: 7 }) }).expires).toBe(7000);
});

test.each([null, "text", [], {}, { access_token: 1 }, { access_token: "new-access\r\nX: y" }])(
  "%j is no login",
  (answer) => {
    expect(loginFrom(answer, login, 0)).toBeUndefined();
  },
);

test.each([CODEX_LOGIN, GROK_LOGIN, loginsByProvider("auth.json", { openai: "a", "openai-apps": "b", xai: "c" })])(
  "$path is read as it is written",
  (form) => {
    const written = form.entries(Object.fromEntries(form.providers.map((name) => [name, held])));
    expect(form.loginsIn(written)).toMatchObject(
      form.providers.map((provider) => ({ provider, access: held.access, refresh: held.refresh })),
    );
    expect(form.entries({})).toEqual({});
  },
);

test.each([
  ["POST chatgpt.com /backend-api/codex/responses", "api"],
  ["GET chatgpt.com /backend-api/wham/accounts/check", "api"],
  ["POST auth.openai.com /oauth/token", "auth host"],
  ["GET chatgpt.com /api/auth/session", "refused"],
  ["GET chatgpt.com /backend-api/../api/auth/session", "refused"],
  ["POST api.x.ai /v1/responses", "refused"],
  ["POST api.openai.com /v1/organization/admin_api_keys", "refused"],
  ["POST api.openai.com /v1/api%2Dkey", "refused"],
  ["POST api.openai.com /v1/realtime/client_secrets", "refused"],
])("%s with OpenAI's placeholder: %s", (request, kind) => {
  const [method, host, path] = request.split(" ");
  expect(loginUseOf(["openai", "xai"], { method, host, path, authorization: `Bearer ${held.access}` })?.kind).toBe(
    kind,
  );
});

test("a request with a key of its own is not the login's", () => {
  expect(
    loginUseOf(["openai"], {
      method: "POST",
      host: "api.openai.com",
      path: "/v1/responses",
      authorization: "Bearer own",
    }),
  ).toBeUndefined();
});
