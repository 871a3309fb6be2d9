import { timingSafeEqual } from "node:crypto";
import type { Socket } from "node:net";
import { createSecureContext, type SecureContext, TLSSocket } from "node:tls";
import { Writer } from "pg-protocol/dist/buffer-writer.js";
import { BROKER_ADDRESS } from "../../handoff/container.ts";
import { formatEndpoint } from "../../handoff/endpoint.ts";
import { splice } from "../../host/splice.ts";
import type { Event } from "../audit.ts";
import type { Authority } from "../authority.ts";
import type { Context } from "../context.ts";
import { describeFailure } from "../dial.ts";
import { Masker } from "../mask.ts";
import type { Database } from "./settings.ts";
import { connectUpstream, signIn } from "./upstream.ts";
import {
  CANCEL_REQUEST,
  errorMessage,
  GSS_REQUEST,
  message,
  PostgresFailure,
  PROTOCOL_3,
  packet,
  parseStartup,
  readMessage,
  readPacket,
  SSL_REQUEST,
  startupPacket,
} from "./wire.ts";

const STARTUP_TIMEOUT_MS = 30_000;
const ASK_FOR_PASSWORD = message("R", new Writer().addInt32(3).flush());

/** This run's open sessions by cancel key. The agent can cancel those and no others. */
const sessions = new Map<string, Database>();

/** Checks the placeholder, signs in upstream with the real password, and then relays bytes. */
export async function servePostgres({ state, audit, authority }: Context, socket: Socket, port: number): Promise<void> {
  const database = state.fronts.find(({ frontPort }) => frontPort === port);
  if (!database) return void socket.destroy();
  let client = socket;
  const host = formatEndpoint(database.server);
  const event: Event = { started: Date.now(), host, pattern: host, method: "POSTGRES", decision: "refused", bytes: 0 };
  const record = audit.begin(() => ({ ...event, bytes: client.bytesRead + client.bytesWritten }));
  const deadline = setTimeout(() => client.destroy(), STARTUP_TIMEOUT_MS);
  let upstream: Socket | undefined;
  try {
    const startup = await readStartup(socket, async () => {
      const secureContext = await certificateFrom(authority);
      socket.write("S");
      client = new TLSSocket(socket, { isServer: true, secureContext }).on("error", () => {});
      return client.on("_tlsError", () => client.destroy());
    });
    if (startup.readInt32BE() === CANCEL_REQUEST) {
      if (await cancel(startup)) Object.assign(event, { method: "CANCEL", decision: "passed" });
      return;
    }
    const parameters = await admitClient(client, startup, database);
    clearTimeout(deadline);
    Object.assign(event, { decision: "failed", credential: database.name });
    audit.used.add(database.name);

    upstream = await connectUpstream(database);
    upstream.write(startupPacket(parameters));
    const { messages, accepted, cancelKey = "" } = await signIn(upstream, database);
    // The server's own refusal, of a wrong password say, is the clearest there is.
    if (!accepted) return void client.write(maskedError(messages.at(-1) as Buffer, database));
    client.write(Buffer.concat(messages));
    event.decision = "brokered";
    sessions.set(cancelKey, database);
    await splice(client, upstream.setTimeout(0));
    sessions.delete(cancelKey);
  } catch (error) {
    const failure =
      error instanceof PostgresFailure
        ? error
        : new PostgresFailure("08006", `cannot reach the database server: ${describeFailure(error)}`);
    event.error =
      upstream || event.credential || error === failure ? failure.message : "the agent closed the connection";
    client.write(errorMessage(failure));
  } finally {
    clearTimeout(deadline);
    upstream?.destroy();
    client.destroySoon();
    record();
  }
}

function maskedError(refusal: Buffer, { password, user }: Database): Buffer {
  // Masking the user's own name would only give away that the two are the same.
  if (password !== user) new Masker([password]).mask(refusal.subarray(5));
  return refusal;
}

let certificate: Promise<SecureContext> | undefined;

function certificateFrom(authority: Authority): Promise<SecureContext> {
  // When node-postgres connects to an address, it checks the certificate for the name localhost.
  certificate ??= authority
    .issueFor(BROKER_ADDRESS, "localhost")
    .then((leaf) => createSecureContext({ ...leaf, ca: [] }));
  return certificate;
}

/** The hop from the agent never leaves the container's loopback, but some clients insist on TLS in their code. */
async function readStartup(plain: Socket, startTls: () => Promise<Socket>): Promise<Buffer> {
  let client = plain;
  for (let requests = 0; requests <= 2; requests++) {
    const body = await readPacket(client);
    if (body.length < 4) break;
    if (![SSL_REQUEST, GSS_REQUEST].includes(body.readInt32BE())) return body;
    if (body.readInt32BE() === SSL_REQUEST && client === plain) client = await startTls();
    else client.write("N");
  }
  throw new PostgresFailure("08P01", "the startup message is malformed");
}

async function cancel(request: Buffer): Promise<boolean> {
  const database = request.length > 4 && sessions.get(request.toString("hex", 4));
  if (!database) return false;
  const upstream = await connectUpstream(database);
  // The client takes the end of its connection to mean that the server has acted.
  await new Promise((resolve) => upstream.on("close", resolve).resume().end(packet(request)));
  return true;
}

/** Answers with the parameters to send upstream. */
async function admitClient(client: Socket, startup: Buffer, database: Database): Promise<Map<string, string>> {
  const version = startup.readInt32BE();
  if (version >> 16 !== 3) throw new PostgresFailure("0A000", "only protocol 3 is supported");
  const parameters = parseStartup(startup);
  const extensions = [...parameters.keys()].filter((key) => key.startsWith("_pq_."));
  if (version !== PROTOCOL_3 || extensions.length > 0) {
    const declined = new Writer().addInt32(PROTOCOL_3).addInt32(extensions.length);
    for (const key of extensions) parameters.delete(key) && declined.addCString(key);
    client.write(message("v", declined.flush()));
  }

  const onWire = (text: string): string => Buffer.from(text).toString("latin1");
  if (parameters.get("user") !== onWire(database.user))
    throw new PostgresFailure("28000", "this run may connect only as the user that it was granted");
  if (database.database !== undefined) {
    const granted = onWire(database.database);
    // A replication connection can copy every database, whichever is named.
    const isReplication = !/^(false|off|no|0)$/.test(parameters.get("replication") ?? "off");
    if ((parameters.get("database") || granted) !== granted || isReplication) {
      throw new PostgresFailure("3D000", "this run may connect only to the database that it was granted");
    }
    parameters.set("database", granted);
  }

  client.write(ASK_FOR_PASSWORD);
  const { type, body } = await readMessage(client);
  const expected = Buffer.from(`${database.placeholder}\0`);
  if (type !== "p" || body.length !== expected.length || !timingSafeEqual(body, expected)) {
    throw new PostgresFailure("28P01", `password authentication failed: use the placeholder in ${database.name}`);
  }
  return parameters;
}
