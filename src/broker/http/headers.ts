import type { Transform } from "node:stream";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import type { Injection } from "./injection.ts";

/** These describe one connection, not the message. */
export const HOP_BY_HOP = new Set([
  "connection",
  "keep-alive",
  "proxy-connection",
  "proxy-authorization",
  "te",
  "trailer",
  "transfer-encoding",
  "upgrade",
  "http2-settings",
  "expect",
  // It would send the client to a port or protocol that the broker does not see.
  "alt-svc",
]);

export const DECODERS = new Map<string, () => Transform>([
  ["gzip", createUnzip],
  ["x-gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);

/** The agent's headers in their own order and spelling, less the dropped ones, plus the credentials. */
export function requestHeaders(
  host: string,
  rawHeaders: string[],
  { set, drop }: Pick<Injection, "set" | "drop">,
  willMask: boolean,
): string[] {
  const hasRange = (): boolean => rawHeaders.some((part, index) => index % 2 === 0 && part.toLowerCase() === "range");
  // Only the Host that was checked goes on, however many the agent sent.
  const headers = ["host", host];
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const name = rawHeaders[index] as string;
    const lower = name.toLowerCase();
    let value = rawHeaders[index + 1] as string;
    if (lower === "host" || HOP_BY_HOP.has(lower) || drop.includes(lower)) continue;
    // The answer must come in a form that can be searched. Part of a compressed body cannot be.
    if (willMask && lower === "sec-websocket-extensions") continue;
    if (willMask && lower === "accept-encoding") value = (!hasRange() && decodable(value)) || "identity";
    headers.push(name, value);
  }
  for (const { rule, value } of set) headers.push(rule.header, value);
  return headers;
}

function decodable(accepted: string): string {
  return accepted
    .split(/\s*,\s*/)
    .filter((coding) => DECODERS.has(coding.replace(/\s*;.*/, "").toLowerCase()))
    .join(", ");
}
