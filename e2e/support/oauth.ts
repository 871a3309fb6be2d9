// The providers' login hosts, and the APIs that their tokens open. A refresh token works once, and using it again
// ends the whole login, which is the strictest that a real provider is known to be.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import { canary } from "./box.ts";
import { echo, mock } from "./mock.ts";
import { ANSWER, mockModels } from "./models.ts";

export const ACCOUNT = "account-of-the-tester";
const DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code";
const TOKEN_PATH = /^(\/api\/accounts|\/v1)?(\/oauth2?)?\/token$/;
const GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform";

const ROUTING = { workspace_backend_origin: "https://chatgpt.com", account_routing_override: "NO_CONSTRAINT" };
const ACCOUNTS = {
  accounts: [{ id: ACCOUNT, structure: "personal", plan_type: "plus", ...ROUTING }],
  account_ordering: [ACCOUNT],
  default_account_id: ACCOUNT,
};
const CLAUDE_PROFILE = {
  account: { uuid: "user-1", email: "tester@example.test" },
  organization: { uuid: ACCOUNT, organization_type: "claude_max" },
};

const send = (response, status, value) =>
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));

/** Node 20 cannot read zstd. Only the tests of older homes look at a body, so only they need the program. */
const unzstd = (input) => String(spawnSync("zstd", ["--decompress"], { input }).stdout);

function stream(response, events) {
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(
    events.map((event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`).join(""),
  );
}

function jwt(claims) {
  const parts = [{ alg: "RS256", typ: "JWT" }, claims].map((part) =>
    Buffer.from(JSON.stringify(part)).toString("base64url"),
  );
  return [...parts, canary("real")].join(".");
}

/** Every event of a text answer, since pi and opencode need more of them than Codex does. */
function answerResponses(response) {
  const part = { type: "output_text", text: ANSWER, annotations: [] };
  const item = { type: "message", id: "msg_1", role: "assistant", status: "completed", content: [part] };
  const details = { input_tokens_details: { cached_tokens: 0 }, output_tokens_details: { reasoning_tokens: 0 } };
  const usage = { input_tokens: 1, output_tokens: 1, total_tokens: 2, ...details };
  const whole = {
    id: "resp_1",
    object: "response",
    created_at: 1,
    model: "mock",
    status: "completed",
    output: [item],
    usage,
  };
  const at = { item_id: item.id, output_index: 0, content_index: 0 };
  const events = [
    { type: "response.created", response: { ...whole, status: "in_progress", output: [] } },
    { type: "response.output_item.added", output_index: 0, item: { ...item, content: [] } },
    { type: "response.content_part.added", ...at, part: { ...part, text: "" } },
    { type: "response.output_text.delta", ...at, delta: ANSWER, logprobs: [] },
    { type: "response.output_item.done", output_index: 0, item },
    { type: "response.completed", response: whole },
  ];
  stream(
    response,
    events.map((event, sequence_number) => ({ ...event, sequence_number })),
  );
}

function answerGoogle(path, response) {
  const candidate = (text) => ({
    response: { candidates: [{ content: { role: "model", parts: [{ text }] }, finishReason: "STOP" }] },
  });
  if (path.endsWith(":streamGenerateContent")) return stream(response, [candidate(ANSWER)]);
  if (path.endsWith(":generateContent"))
    return send(response, 200, candidate('{"complexity_reasoning":"x","complexity_score":1}'));
  if (path.endsWith(":loadCodeAssist"))
    return send(response, 200, { currentTier: { id: "standard-tier" }, cloudaicompanionProject: "project" });
  send(response, 200, { scope: GOOGLE_SCOPE, expires_in: 3600, email: "tester@example.test" });
}

export class Provider {
  /** Each answer that held tokens, oldest first. */
  issued = [];
  /** The fields of each request to a token endpoint. */
  grants = [];
  /** Each model call that was let in. */
  prompts = [];
  /** How often a spent refresh token came back. */
  reuses = 0;
  /** A test may answer a request itself, by returning true, or hold it up. */
  intercept = async (_request, _response) => false;
  /** Runs once a refresh token is spent, before its successor is sent. It may return another answer. */
  onRotated = async (answer) => answer;
  #codes = new Map();
  #access = new Set();
  #unspent = new Map();
  #serveModel;

  static async start() {
    const provider = new Provider();
    [provider.#serveModel] = (await mockModels()).server.listeners("request");
    const { port, requests, server } = await mock((request, response) =>
      // An agent that exits leaves its side requests half sent.
      provider.#serve(request, response).catch((error) => {
        if (error.code !== "ECONNRESET") throw error;
      }),
    );
    // Codex and pi try a WebSocket first.
    server.on("upgrade", (_request, socket) =>
      socket.end("HTTP/1.1 426 Upgrade Required\r\nContent-Length: 0\r\n\r\n"),
    );
    return Object.assign(provider, { port, requests });
  }

  get refreshes() {
    return this.grants.filter(({ grant_type }) => grant_type === "refresh_token").length;
  }

  get latest() {
    return this.issued.at(-1);
  }

  get tokens() {
    return this.issued.flatMap(({ access_token, refresh_token, id_token }) => [access_token, refresh_token, id_token]);
  }

  /** Ends every access token. */
  expire() {
    this.#access.clear();
  }

  /** The user agrees, at the address that the agent showed. Answers with where the browser goes next. */
  authorize(address) {
    const { host, searchParams: asked } = new URL(address);
    // Claude packs its request into one opaque word.
    if (host === "claude.ai")
      return new URL(
        `https://platform.claude.com/?state=any&code=${this.code({ scope: "user:inference user:profile" })}`,
      );
    const next = new URL(asked.get("redirect_uri"));
    next.search = new URLSearchParams({
      code: this.code({ challenge: asked.get("code_challenge"), scope: asked.get("scope") }),
      state: asked.get("state"),
      ...(asked.get("client_id") === "dynamic_agent_client" && { client_id: "registered-client" }),
    });
    return next;
  }

  code(terms = {}) {
    const code = canary("code-");
    this.#codes.set(code, terms);
    return code;
  }

  issue(scope = "openid profile email offline_access") {
    const claims = {
      sub: "tester",
      email: "tester@example.test",
      exp: Math.floor(Date.now() / 1000) + 3600,
      "https://api.openai.com/auth": {
        chatgpt_account_id: ACCOUNT,
        chatgpt_plan_type: "plus",
        chatgpt_user_id: "user-1",
      },
    };
    const tokens = { access_token: jwt(claims), refresh_token: canary("real-refresh-"), id_token: jwt(claims) };
    this.#access.add(tokens.access_token);
    this.#unspent.set(tokens.refresh_token, scope);
    this.issued.push(tokens);
    return { ...tokens, token_type: "Bearer", expires_in: 3600, scope };
  }

  async #serve(request, response) {
    if (await this.intercept(request, response)) return;
    const path = request.url.split("?")[0];
    const { host, authorization = "" } = request.headers;
    if (TOKEN_PATH.test(path)) return this.#token(request, response);
    if (host.startsWith("auth.")) return this.#authHost(path, request, response);
    if (!this.#access.has(authorization.replace("Bearer ", "")))
      return send(response, 401, { error: { code: "token_expired", message: "no such token" } });
    // Codex sends no prompt until it has been told where its account is served.
    if (path.endsWith("/accounts/check")) return send(response, 200, ACCOUNTS);
    if (path === "/api/oauth/profile") return send(response, 200, CLAUDE_PROFILE);
    if (path.endsWith("/echo")) return echo(request, response);
    const raw = await buffer(request);
    const body = request.headers["content-encoding"] === "gzip" ? gunzipSync(raw) : raw;
    if (/\/(responses|messages)$|:streamGenerateContent$/.test(path) && request.method === "POST")
      this.prompts.push({
        headers: request.headers,
        body: request.headers["content-encoding"] === "zstd" ? unzstd(raw) : body.toString(),
      });
    const { method, url, headers } = request;
    if (host === "api.anthropic.com" || host === "generativelanguage.googleapis.com")
      return this.#serveModel(Object.assign(Readable.from([raw]), { method, url, headers }), response);
    if (host.endsWith(".googleapis.com")) return answerGoogle(path, response);
    return path.endsWith("/responses") ? answerResponses(response) : send(response, 404, {});
  }

  async #authHost(path, request, response) {
    const issuer = `https://${request.headers.host}`;
    const scope = new URLSearchParams(await text(request)).get("scope") ?? undefined;
    if (path === "/oauth2/device/code")
      return send(response, 200, {
        device_code: this.code({ scope }),
        user_code: "ABCD-EFGH",
        verification_uri: "https://accounts.x.ai/device",
        expires_in: 600,
        interval: 1,
      });
    if (path !== "/.well-known/openid-configuration") return send(response, 404, {});
    send(response, 200, {
      issuer,
      authorization_endpoint: `${issuer}/oauth2/authorize`,
      token_endpoint: `${issuer}/oauth2/token`,
      jwks_uri: `${issuer}/keys`,
    });
  }

  async #token(request, response) {
    const body = await text(request);
    const fields = body.startsWith("{") ? JSON.parse(body) : Object.fromEntries(new URLSearchParams(body));
    this.grants.push(fields);
    const refuse = () => send(response, 400, { error: "invalid_grant" });
    if (fields.grant_type === "refresh_token") {
      const scope = this.#unspent.get(fields.refresh_token);
      if (this.#unspent.delete(fields.refresh_token))
        return send(response, 200, await this.onRotated(this.issue(scope)));
      if (!this.tokens.includes(fields.refresh_token)) return refuse();
      this.reuses++;
      this.#unspent.clear();
      this.expire();
      return refuse();
    }
    // Any other grant is the trade of an ID token for an API key.
    if (!["authorization_code", DEVICE_GRANT].includes(fields.grant_type))
      return send(response, 200, { access_token: canary("sk-minted-") });
    const code = fields.code ?? fields.device_code;
    const terms = this.#codes.get(code);
    const proof = createHash("sha256")
      .update(fields.code_verifier ?? "")
      .digest("base64url");
    if (!this.#codes.delete(code) || (terms.challenge && terms.challenge !== proof)) return refuse();
    send(response, 200, this.issue(terms.scope));
  }
}
