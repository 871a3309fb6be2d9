import type { Socket } from "node:net";
import { TLSSocket } from "node:tls";
import { continueSession, finalizeSession, type Session, startSession } from "pg/lib/crypto/sasl.js";
import { postgresMd5PasswordHash } from "pg/lib/crypto/utils.js";
import { serialize } from "pg-protocol/dist/serializer.js";
import { dial, isLoopback, startTls } from "../dial.ts";
import type { Database } from "./settings.ts";
import { message, PostgresFailure, readExactly, readMessage } from "./wire.ts";

const SIGN_IN_TIMEOUT_MS = 30_000;
const AUTHENTICATION = { ok: 0, password: 3, md5: 5, sasl: 10, saslContinue: 11, saslFinal: 12 };
const WEAKER_METHODS: Record<number, string> = { 0: "none", 3: "password", 5: "md5" };

const isVerified = ({ sslMode }: Database): boolean => sslMode.startsWith("verify");

export async function connectUpstream(database: Database): Promise<Socket> {
  const { address, server, sslMode, rootCertificate } = database;
  const socket = await dial(address, "any", false);
  socket.setTimeout(SIGN_IN_TIMEOUT_MS, () => socket.destroy());
  try {
    if (sslMode === "disable") return socket;
    socket.write(serialize.requestSsl());
    const isOffered = (await readExactly(socket, 1)).toString() === "S";
    // Bytes ahead of the handshake would be an attacker's.
    if (socket.readableLength > 0) throw new PostgresFailure("08P01", "the database server sent data before TLS");
    if (!isOffered && (sslMode === "prefer" || sslMode === "allow")) return socket;
    if (!isOffered)
      throw new PostgresFailure("08001", `the database server does not offer TLS, and sslmode is ${sslMode}`);
    // Any public CA signs for anyone, so without a root of the user's the name is always checked.
    const skipsName = sslMode === "verify-ca" && rootCertificate;
    const secure = await startTls(socket.setTimeout(0), server.host, {
      rejectUnauthorized: isVerified(database),
      ...(isVerified(database) ? rootCertificate && { ca: rootCertificate } : { ca: [] }),
      ...(skipsName && { checkServerIdentity: () => undefined }),
    });
    return secure.setTimeout(SIGN_IN_TIMEOUT_MS, () => secure.destroy());
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

interface Greeting {
  /** All that the server said from its acceptance, or its refusal, onwards. */
  messages: Buffer[];
  accepted: boolean;
  cancelKey?: string;
}

/** Signs in after the startup packet, and reads up to the server's first ReadyForQuery. */
export async function signIn(socket: Socket, database: Database): Promise<Greeting> {
  const greeting: Greeting = { messages: [], accepted: false };
  const answer = authenticator(socket, database);
  for (;;) {
    const { type, body } = await readMessage(socket);
    if (type === "R" && !greeting.accepted) greeting.accepted = await answer(body.readInt32BE(), body.subarray(4));
    if (greeting.accepted || type === "E") greeting.messages.push(message(type, body));
    if (type === "K") greeting.cancelKey = body.toString("hex");
    if (type === "E") return { ...greeting, accepted: false };
    if (type === "Z" && greeting.accepted) return greeting;
  }
}

/** Answers each of the server's requests. True once the server has accepted. */
function authenticator(socket: Socket, database: Database): (kind: number, data: Buffer) => Promise<boolean> {
  const { user, password, parameters } = database;
  const tls = socket instanceof TLSSocket && parameters.channel_binding !== "disable" ? socket : undefined;
  let session: Session | undefined;
  let boundTo: TLSSocket | undefined;
  let proven = false;
  const check = (method: string): void => {
    const listed = parameters.require_auth?.split(",") ?? [];
    const isExcluded =
      listed.includes(`!${method}`) || (listed.some((entry) => /^\w/.test(entry)) && !listed.includes(method));
    if (isExcluded || (parameters.channel_binding === "require" && !boundTo)) {
      throw new PostgresFailure(
        "28000",
        `the server's sign-in method (${method}) is ruled out by require_auth or channel_binding`,
      );
    }
    if (method !== "scram-sha-256" && !isVerified(database) && !isLoopback(socket.remoteAddress ?? "")) {
      throw new PostgresFailure(
        "28000",
        `the server's sign-in method (${method}) is weaker than SCRAM-SHA-256, so it needs sslmode=verify-full`,
      );
    }
  };

  return async (kind, data) => {
    if (kind === AUTHENTICATION.ok && proven) return true;
    if (kind === AUTHENTICATION.sasl && !session) {
      const mechanisms = data.toString().split("\0");
      session = startSession(mechanisms, tls);
      boundTo = session.mechanism.endsWith("-PLUS") ? tls : undefined;
      check("scram-sha-256");
      socket.write(serialize.sendSASLInitialResponseMessage(session.mechanism, session.response));
    } else if (kind === AUTHENTICATION.saslContinue && session) {
      await continueSession(session, password, data.toString(), tls);
      socket.write(serialize.sendSCRAMClientFinalMessage(session.response));
    } else if (kind === AUTHENTICATION.saslFinal && session) {
      finalizeSession(session, data.toString());
      proven = true;
    } else if (WEAKER_METHODS[kind] && !session) {
      check(WEAKER_METHODS[kind]);
      if (kind === AUTHENTICATION.ok) return true;
      socket.write(
        serialize.password(
          kind === AUTHENTICATION.md5 ? await postgresMd5PasswordHash(user, password, data) : password,
        ),
      );
      proven = true;
    } else {
      throw new PostgresFailure(
        "28000",
        "the server asks for a sign-in method that the broker does not have, or broke off SCRAM",
      );
    }
    return false;
  };
}
