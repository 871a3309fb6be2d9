import { quoted } from "./text.ts";

/** The kernel's limit for one `NAME=value`. */
const MAX_VARIABLE_BYTES = 131_071;

export const PROXY_VARIABLES = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
export const NO_PROXY_VARIABLES = ["NO_PROXY", "no_proxy"];
export const TRUST_BUNDLE_VARIABLES = [
  "SSL_CERT_FILE",
  "CURL_CA_BUNDLE",
  "GIT_SSL_CAINFO",
  "REQUESTS_CA_BUNDLE",
  "PIP_CERT",
  "CARGO_HTTP_CAINFO",
  "AWS_CA_BUNDLE",
  "DENO_CERT",
];

const OWN_VARIABLES = new Set([
  "HOME",
  "NODE_EXTRA_CA_CERTS",
  ...PROXY_VARIABLES,
  ...NO_PROXY_VARIABLES,
  ...TRUST_BUNDLE_VARIABLES,
]);

export function isVariableName(name: string): boolean {
  return /^[A-Za-z_][A-Za-z0-9_]*$/.test(name);
}

/** Why `name` cannot be granted, if it cannot. */
export function nameProblem(name: string): string | undefined {
  if (!isVariableName(name)) return `${quoted(name)} is not a variable name (letters, digits and _, no digit first)`;
  if (/^OP_(SERVICE_ACCOUNT_TOKEN$|SESSION|CONNECT_TOKEN$|SECRET_KEY$)/.test(name)) {
    return `${name} is a vault credential, which no agent may hold`;
  }
  if (OWN_VARIABLES.has(name) || /^(AGS_|NODE_CHANNEL_)/.test(name)) return `${name} is one of ags's own variables`;
  return undefined;
}

/** Why `value` cannot pass through exec unchanged, if it cannot. Never quotes it. */
export function valueProblem(name: string, value: string): string | undefined {
  if (value.includes("\0")) return `the value of ${name} holds a NUL byte`;
  if (!value.isWellFormed()) return `the value of ${name} is not valid Unicode`;
  if (name.length + 1 + Buffer.byteLength(value) > MAX_VARIABLE_BYTES) {
    return `the value of ${name} is too large for a variable (the limit is 128 KiB)`;
  }
  return undefined;
}

/** All of the caller's environment that an agent gets unasked. */
export const TERMINAL_AND_LOCALE =
  /^(TERM|COLORTERM|TERM_PROGRAM(_VERSION)?|NO_COLOR|TZ|LANG|LANGUAGE|LC_(ALL|CTYPE|COLLATE|MESSAGES|MONETARY|NUMERIC|TIME))$/;
