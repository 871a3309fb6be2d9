import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { request as httpsRequest } from "node:https";
import { connect, isIP, type Socket } from "node:net";
import {
  type ConnectionOptions,
  connect as connectTls,
  createSecureContext,
  type SecureContext,
  type TLSSocket,
} from "node:tls";
import ipaddr from "ipaddr.js";
import { getProxyForUrl } from "proxy-from-env";
import { type Endpoint, formatEndpoint } from "../handoff/endpoint.ts";
import { errorCode, errorWithCode } from "../handoff/errors.ts";
import { hostTrust } from "../host/trust.ts";
import type { Reach } from "./routes.ts";

type Resolver = (host: string) => Promise<LookupAddress[]>;

const CONNECT_TIMEOUT_MS = 20_000;
/** Cloud metadata services that lie outside the link-local range. */
const METADATA_ADDRESSES = ["100.100.100.200", "168.63.129.16", "fd00:ec2::254"];

export function isWithinReach(address: string, reach: Reach): boolean {
  if (reach === "any") return true;
  const parsed = ipaddr.process(address);
  if (METADATA_ADDRESSES.includes(parsed.toString())) return false;
  const range = parsed.range();
  // NAT64 carries an IPv4 address in the last four bytes.
  if (range === "rfc6052") return isWithinReach(parsed.toByteArray().slice(-4).join("."), reach);
  return range === "unicast" || (reach === "private" && ["private", "uniqueLocal", "carrierGradeNat"].includes(range));
}

/** VPNs such as Clash and sing-box answer every name from this range, and connect to the name themselves. */
const FAKE_ADDRESS = /^198\.1[89]\./;

export const mayDial = (host: string, address: string, reach: Reach): boolean =>
  isWithinReach(address, reach) || (FAKE_ADDRESS.test(address) && !isIP(host));

export const isLoopback = (address: string): boolean =>
  ipaddr.isValid(address) && ipaddr.process(address).range() === "loopback";

export const OUT_OF_REACH = "AGS_OUT_OF_REACH";

/** Resolves once, checks every address, and connects only to those. `web` traffic may use the host's proxy. */
export async function dial(
  { host, port }: Endpoint,
  reach: Reach,
  web: boolean,
  resolve: Resolver = (name) => lookup(name, { all: true }),
): Promise<Socket> {
  const proxy = web ? getProxyForUrl(`${port === 80 ? "http" : "https"}://${formatEndpoint({ host, port })}`) : "";
  const resolving = isIP(host) ? Promise.resolve([{ address: host, family: isIP(host) }]) : resolve(host);
  // Behind a company's proxy, outside names often resolve nowhere else.
  const addresses = await (proxy ? resolving.catch(() => []) : resolving);
  if (!addresses.every(({ address }) => mayDial(host, address, reach))) throw errorWithCode(OUT_OF_REACH);
  if (proxy && !addresses.some(({ address }) => isLoopback(address)))
    return throughProxy(new URL(proxy), { host, port });

  const socket = connect({
    host,
    port,
    noDelay: true,
    keepAlive: true,
    keepAliveInitialDelay: 60_000,
    allowHalfOpen: true,
    autoSelectFamily: true,
    autoSelectFamilyAttemptTimeout: 1000,
    lookup: (_host, _options, answer) => answer(null, addresses),
  });
  return ready(socket, "connect");
}

async function ready<Kind extends Socket>(socket: Kind, event: string): Promise<Kind> {
  const timer = setTimeout(() => socket.destroy(errorWithCode("ETIMEDOUT")), CONNECT_TIMEOUT_MS);
  await once(
    socket.on("error", () => {}),
    event,
  ).finally(() => clearTimeout(timer));
  return socket;
}

async function throughProxy(proxy: URL, { host, port }: Endpoint): Promise<Socket> {
  const path = `${formatEndpoint({ host, port: 443 })}:${port}`;
  const login = Buffer.from(decodeURIComponent(`${proxy.username}:${proxy.password}`)).toString("base64");
  const headers = { host: path, ...(proxy.username && { "proxy-authorization": `Basic ${login}` }) };
  const name = proxy.hostname.replace(/^\[|\]$/g, "");
  const options = { method: "CONNECT", path, headers, agent: false, timeout: CONNECT_TIMEOUT_MS };
  const request =
    proxy.protocol === "https:"
      ? httpsRequest(proxy.origin, { ...options, ca: hostTrust().roots, servername: isIP(name) ? "" : name })
      : httpRequest(proxy.origin, options);
  request.on("timeout", () => request.destroy(errorWithCode("ETIMEDOUT")));
  const [response, socket, head] = await once(request.end(), "connect").catch((error) => {
    throw errorWithCode(`the host's proxy failed: ${errorCode(error)}`);
  });
  socket.setTimeout(0).on("error", () => {});
  if (response.statusCode === 200) {
    socket.unshift(head);
    return socket.setNoDelay();
  }
  socket.destroy();
  throw errorWithCode(`the host's proxy answered ${response.statusCode}`);
}

let hostRoots: SecureContext | undefined;

/** Verifies the certificate for `host` against the host's roots, unless `options` say otherwise. */
export function startTls(socket: Socket, host: string, options: ConnectionOptions = {}): Promise<TLSSocket> {
  if (!options.ca) hostRoots ??= createSecureContext({ ca: hostTrust().roots });
  const secureContext = options.ca ? undefined : hostRoots;
  return ready(
    connectTls({ socket, host, servername: isIP(host) ? undefined : host, secureContext, ...options }),
    "secureConnect",
  );
}

const CAUSES: [code: RegExp, cause: string][] = [
  [/^(ENOTFOUND|EAI_AGAIN)$/, "its name does not resolve"],
  [/^ECONNREFUSED$/, "it refused the connection"],
  [/^(ETIMEDOUT|E(HOST|NET)UNREACH)$/, "it is unreachable"],
  [/^(ECONNRESET|EPIPE|UND_ERR_SOCKET)$/, "it closed the connection"],
  [/CERT|SIGNATURE|ISSUER/, "its certificate is not trusted"],
  [/^ERR_SSL/, "it does not speak TLS"],
];

/** Made from the error's code alone: its message could quote what the server sent. */
export function describeFailure(error: unknown): string {
  const code = errorCode(error) ?? "a malformed answer";
  const cause = CAUSES.find(([pattern]) => pattern.test(code))?.[1];
  return cause ? `${cause} (${code})` : code;
}
