import { createServer, type IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { createSecureContext, type SecureContext, TLSSocket } from "node:tls";
import { formatEndpoint, parseEndpoint } from "../../handoff/endpoint.ts";
import { splice } from "../../host/splice.ts";
import type { Context } from "../context.ts";
import { describeFailure, dial } from "../dial.ts";
import type { Route } from "../routes.ts";
import { type Connection, serveRequest } from "./request.ts";
import { Upstreams } from "./upstreams.ts";

const LIMITS = {
  maxHeaderSize: 64 * 1024,
  headersTimeout: 30_000,
  requestTimeout: 0,
  keepAliveTimeout: 120_000,
  connectionsCheckingInterval: 2000,
};
const MOST_CERTIFICATES = 256;
const ESTABLISHED = "HTTP/1.1 200 Connection established\r\n\r\n";

interface WebServer {
  serveProxy(socket: Socket): void;
  /** A connection that is meant for `route`. `greeting` goes to the client once it may start. */
  serveRoute(socket: Socket, route: Route, web: boolean, greeting?: string): Promise<void>;
}

/** A request that cannot be served, such as an upgrade behind an unfinished one, must not wait for ever. */
function orClose<Rest extends unknown[]>(serve: (request: IncomingMessage, ...rest: Rest) => void): typeof serve {
  return (request, ...rest) => {
    try {
      serve(request, ...rest);
    } catch {
      request.socket.destroy();
    }
  };
}

export function createWebServer(context: Context): WebServer {
  const upstreams = new Upstreams();
  const connections = new WeakMap<Socket, Connection>();
  const server = createServer(LIMITS);
  // Node would silently drop the headers past 2,000. Their size is limited already.
  server.maxHeadersCount = 0;
  // Connections are handed in from several listeners, and this event starts Node's timeout checks.
  server.emit("listening");

  const certificates = new Map<string, Promise<SecureContext>>();
  const certificateFor = (host: string): Promise<SecureContext> => {
    // An empty list of roots spares each context from loading Node's own.
    const certificate =
      certificates.get(host) ??
      context.authority.issueFor(host).then((leaf) => createSecureContext({ ...leaf, ca: [] }));
    if (certificates.size >= MOST_CERTIFICATES) certificates.clear();
    certificates.set(host, certificate);
    return certificate;
  };
  const serveHttp = (socket: Socket, connection: Connection): void => {
    connections.set(socket, connection);
    server.emit("connection", socket);
  };
  const onRequest = (request: IncomingMessage, response: ServerResponse, upgradeHead?: Buffer): void => {
    serveRequest(context, upstreams, connections.get(request.socket) as Connection, request, response, upgradeHead);
  };
  const onUpgrade = (request: IncomingMessage, socket: Socket, head: Buffer): void => {
    // Node has let go of the socket, but the answer may still be an ordinary response.
    const response = new ServerResponse(request);
    response.shouldKeepAlive = false;
    socket.on("error", () => {}).on("drain", () => response.emit("drain"));
    socket.once("end", () => response.socket?.destroy());
    response.on("finish", () => socket.destroySoon()).assignSocket(socket);
    onRequest(request, response, head);
  };
  server.on("request", orClose(onRequest)).on("checkContinue", orClose(onRequest)).on("upgrade", orClose(onUpgrade));
  server.on("connect", (request: IncomingMessage, socket: Socket, head: Buffer) => {
    const target = parseEndpoint(request.url ?? "");
    socket.on("error", () => {});
    if (!target || connections.get(socket)?.route)
      return void socket.end("HTTP/1.1 400 Bad Request\r\n\r\n", () => socket.destroy());
    if (head.length > 0) socket.unshift(head);
    serveRoute(socket, context.state.routes.route(target), true, ESTABLISHED).catch(() => socket.destroy());
  });

  const serveRoute: WebServer["serveRoute"] = async (socket, route, web, greeting) => {
    const { state, audit } = context;
    const event = {
      started: Date.now(),
      host: formatEndpoint(route.target),
      pattern: route.pattern,
      method: web ? "CONNECT" : "TCP",
      bytes: 0,
    };
    let failure: unknown;
    const isBrokered = route.credentials.length > 0 || route.isLoginHost;
    if (route.access === "all" && !isBrokered) {
      const upstream = await dial(route.dial, route.reach, web).catch((error) => {
        failure = error;
      });
      if (upstream) {
        if (greeting) socket.write(greeting);
        const record = audit.begin(() => ({
          ...event,
          decision: "tunnelled",
          bytes: upstream.bytesRead + upstream.bytesWritten,
        }));
        return void splice(socket, upstream).then(record);
      }
    }

    const isRefused = route.access === "none" && !isBrokered;
    const recordUnserved = (): void => {
      if (isRefused) audit.noteRefusal(event.host);
      audit.record({
        ...event,
        decision: isRefused ? "refused" : "failed",
        error: failure ? describeFailure(failure) : undefined,
      });
    };
    if (!web && !isBrokered) {
      socket.resetAndDestroy();
      return recordUnserved();
    }
    // Even a refusal is given inside TLS, because clients show a response and hide a failed CONNECT.
    const secureContext = await certificateFor(route.target.host);
    if (socket.destroyed) return;
    if (greeting) socket.write(greeting);
    const secure = new TLSSocket(socket, { isServer: true, secureContext, ALPNProtocols: ["http/1.1"] });
    const connection: Connection = { route, state, failure, requests: 0, inFlight: 0 };
    secure.on("_tlsError", () => secure.destroy());
    if (isRefused || failure) secure.on("close", () => connection.requests === 0 && recordUnserved());
    serveHttp(secure, connection);
  };

  return {
    serveRoute,
    serveProxy(socket) {
      serveHttp(socket, { state: context.state, requests: 0, inFlight: 0 });
      socket.resume();
    },
  };
}
