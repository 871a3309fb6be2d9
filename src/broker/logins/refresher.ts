// Refreshes one login, and exits. A refresh token works once, so this is a process of its own: if the run that asked
// for it is killed while the provider answers, the new token still reaches the disk.

import { dirname } from "node:path";
import { LOGIN_PROVIDERS, type ProviderName } from "../../agents/logins/providers.ts";
import { readLogin, writeLogin } from "../../agents/logins/store.ts";
import { isToken, loginFrom } from "../../agents/logins/tokens.ts";
import { connect } from "../../handoff/channel.ts";
import { isSettings } from "../../handoff/settings.ts";
import { withStoreLock } from "../../workspace/store.ts";
import { askProvider, jsonIn, type Way } from "./upstream.ts";

/** `refused` means that only a new login will help. `failed` may pass. */
export type Refreshed = "done" | "refused" | "failed";

export type RefresherMethods = {
  /** `issued` tells the login that was found to be stale from one that another run has put in its place. */
  refresh(task: { file: string; provider: ProviderName; issued: number; way: Way }): Promise<Refreshed>;
};

const LOGIN_HAS_ENDED = /invalid_grant|refresh_token_(reused|expired|invalidated)/;

const refresh: RefresherMethods["refresh"] = ({ file, provider, issued, way }) =>
  withStoreLock(dirname(file), async () => {
    const login = readLogin(file);
    if (login?.issued !== issued) return login ? "done" : "refused";
    const { clientId: client_id, refresh: refresh_token, resource } = login;
    const form = new URLSearchParams({
      grant_type: "refresh_token",
      client_id,
      refresh_token,
      ...(resource && { resource }),
    });
    const headers = {
      "content-type": "application/x-www-form-urlencoded",
      accept: "application/json",
      "user-agent": "ags",
    };
    const { status, body } = await askProvider(
      way,
      "POST",
      LOGIN_PROVIDERS[provider].tokenPath,
      headers,
      form.toString(),
    );
    if (status !== 200) return (status === 400 || status === 401) && LOGIN_HAS_ENDED.test(body) ? "refused" : "failed";
    // A broker saves and forgets logins without the lock, and what the user has just done must stand.
    if (readLogin(file)?.issued !== issued) return "done";
    const answer = jsonIn(body);
    const renewed = loginFrom(answer, login, Math.max(Date.now(), issued + 1));
    if (renewed) writeLogin(file, renewed);
    // Even from an answer of an unknown shape, since the old one is spent.
    else if (isSettings(answer) && isToken(answer.refresh_token))
      writeLogin(file, { ...login, refresh: answer.refresh_token });
    return renewed ? "done" : "failed";
  });

for (const signal of ["SIGTERM", "SIGHUP", "SIGINT", "SIGUSR1"]) process.on(signal, () => {});
connect(process, "broker", { refresh } satisfies RefresherMethods);
