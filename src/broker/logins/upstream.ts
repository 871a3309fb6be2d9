// Whole requests to a login provider. Its answers hold tokens, so none is streamed to the agent.
import { once } from "node:events";
import { request as httpRequest, type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import type { Readable } from "node:stream";
import { errorWithCode } from "../../handoff/errors.ts";
import { dial, startTls } from "../dial.ts";
import type { Route } from "../routes.ts";

export type Way = Pick<Route, "target" | "dial" | "reach">;

export interface Answer {
  status: number;
  contentType: string;
  body: string;
}

const MOST_BYTES = 256 * 1024;
const TIMEOUT_MS = 25_000;

export async function wholeText(stream: Readable): Promise<string> {
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of stream) {
    length += chunk.length;
    if (length > MOST_BYTES) throw errorWithCode("a login's message was too long");
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

export async function askProvider(
  way: Way,
  method: string,
  path: string,
  headers: OutgoingHttpHeaders,
  body: string,
): Promise<Answer> {
  const socket = await startTls(await dial(way.dial, way.reach, true), way.target.host);
  const timer = setTimeout(() => socket.destroy(errorWithCode("ETIMEDOUT")), TIMEOUT_MS);
  try {
    const sent = { ...headers, host: way.target.host, "accept-encoding": "identity" };
    const request = httpRequest({ method, path, headers: sent, createConnection: () => socket }).end(body || undefined);
    const [response] = (await once(request, "response")) as [IncomingMessage];
    if (response.headers["content-encoding"])
      throw errorWithCode("it compressed its answer, in which a token could not be seen");
    return {
      status: response.statusCode ?? 502,
      contentType: response.headers["content-type"] ?? "text/plain",
      body: await wholeText(response),
    };
  } finally {
    clearTimeout(timer);
    socket.destroy();
  }
}

export function jsonIn(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
