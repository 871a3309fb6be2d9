import { isIP } from "node:net";

export interface Endpoint {
  /** Lower case, no final dot, no brackets. In a pattern it may start with `*.`. */
  host: string;
  port: number;
}

const HOST_NAME = /^(?=.{1,253}$)[a-z0-9_][a-z0-9_-]{0,62}(\.[a-z0-9_][a-z0-9_-]{0,62})*$/;

/** The one spelling of a host that is used in every comparison. */
export function canonicalHost(text: string): string | undefined {
  const host = text.toLowerCase().replace(/\.$/, "");
  if (host.includes(":"))
    return isIP(host) && !host.includes("%") ? new URL(`http://[${host}]`).host.slice(1, -1) : undefined;
  // Resolvers read 0x7f.1 and 2130706433 as addresses.
  if (/(^|\.)(\d+|0x[0-9a-f]*)$/.test(host)) return isIP(host) ? host : undefined;
  return HOST_NAME.test(host) ? host : undefined;
}

/** For a canonical host. Node's `isIP` takes milliseconds over its first name. */
export const isAddress = (host: string): boolean => /:|^[\d.]+$/.test(host);

export function parsePort(text: string): number | undefined {
  return /^[1-9]\d{0,4}$/.test(text) && Number(text) <= 65_535 ? Number(text) : undefined;
}

/** Reads HOST, HOST:PORT or [IPV6]:PORT. */
export function parseEndpoint(text: string, defaultPort = 443): Endpoint | undefined {
  const [, address, name, digits] = /^(?:\[([^\]]*:[^\]]*)\]|([^:]+))(?::(\d+))?$/.exec(text) ?? [];
  const host = canonicalHost(address ?? name ?? "");
  const port = digits === undefined ? defaultPort : parsePort(digits);
  return host && port ? { host, port } : undefined;
}

/** As `parseEndpoint`, and `*.example.com` too. */
export function parsePattern(text: string): Endpoint | undefined {
  if (!text.startsWith("*.")) return parseEndpoint(text);
  const parent = parseEndpoint(text.slice(2));
  return parent && !isAddress(parent.host) ? { host: `*.${parent.host}`, port: parent.port } : undefined;
}

/** A pattern as `formatEndpoint` spells it. */
export function canonicalPattern(text: string): string | undefined {
  const pattern = parsePattern(text);
  return pattern && formatEndpoint(pattern);
}

export function patternProblem(text: string): string {
  return text.includes("/")
    ? "is a URL; give only HOST or HOST:PORT"
    : "is not a host; write HOST, HOST:PORT or *.example.com";
}

/** The form that users write, which is also the key in every table: 443 is left out. */
export function formatEndpoint({ host, port }: Endpoint): string {
  return (host.includes(":") ? `[${host}]` : host) + (port === 443 ? "" : `:${port}`);
}
