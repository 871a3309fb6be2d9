import type { EventEmitter } from "node:events";
import type { ServerResponse } from "node:http";
import type { Socket } from "node:net";
import type { Duplex, Transform } from "node:stream";
import type { Dispatcher } from "undici";
import { errorWithCode } from "../../handoff/errors.ts";
import { noteSpent } from "../../host/buffers.ts";
import type { Event } from "../audit.ts";
import { describeFailure } from "../dial.ts";
import type { Masker } from "../mask.ts";
import { DECODERS, HOP_BY_HOP } from "./headers.ts";
import { relayWebSocket } from "./websocket.ts";

interface Exchange {
  response: ServerResponse;
  masker: Masker | undefined;
  /** Filled in as the response passes. */
  event: Event;
  upgradeHead: Buffer | undefined;
  /** Answers the agent in the upstream's place. */
  fail(error: unknown): void;
  done(): void;
}

const unmaskable = (what: string): Error => errorWithCode(`it used ${what}, in which a credential could not be masked`);

/** Streams one upstream response to the agent, masking it on the way. */
export class Relay implements Dispatcher.DispatchHandler {
  readonly #exchange: Exchange;
  readonly #body: ReturnType<Masker["stream"]> | undefined;
  #abort: ((error?: Error) => void) | undefined;
  #resume: () => void = () => {};
  #decoder: Transform | undefined;
  #hasCompressedBytes = false;
  #ended = false;
  readonly #agent: EventEmitter;
  readonly #onAgentClose = (): void => {
    if (this.#ended) return;
    this.#end("the agent closed the connection");
    this.#abort?.();
  };

  constructor(exchange: Exchange) {
    this.#exchange = exchange;
    this.#body = exchange.masker?.stream();
    // A pipelined response that is waiting its turn hears nothing of its connection.
    this.#agent = exchange.response.socket ? exchange.response : exchange.response.req.socket;
    this.#agent.on("close", this.#onAgentClose);
  }

  onConnect(abort: (error?: Error) => void): void {
    this.#abort = abort;
    if (this.#ended) abort();
  }

  onBodySent(chunk: unknown): void {
    const { event } = this.#exchange;
    event.bytes += (chunk as Buffer).length;
    if (event.sent !== undefined) event.sent += (chunk as Buffer).length;
    noteSpent(chunk as Buffer);
  }

  onHeaders(status: number, rawHeaders: Buffer[], resume: () => void, statusText: string): boolean {
    if (status < 200) return true;
    const { response, masker, event } = this.#exchange;
    const headers: string[] = [];
    const codings: string[] = [];
    let lengthAt = -1;
    for (let index = 0; index < rawHeaders.length; index += 2) {
      const name = this.#text(rawHeaders[index] as Buffer);
      const lower = name.toLowerCase();
      const raw = rawHeaders[index + 1] as Buffer;
      if (masker && (lower === "content-encoding" || lower === "transfer-encoding")) {
        codings.push(
          ...(
            raw
              .toString("latin1")
              .toLowerCase()
              .match(/[^\s,]+/g) ?? []
          ).filter((coding) => coding !== "identity" && coding !== "chunked"),
        );
      } else if (lower === "content-length") lengthAt = headers.push(name, raw.toString("latin1")) - 2;
      else if (!HOP_BY_HOP.has(lower)) headers.push(name, this.#text(raw));
    }
    if (codings.length > 0) {
      const decoder = DECODERS.get(codings.join());
      if (!decoder || status === 206) throw unmaskable("an encoding");
      if (lengthAt >= 0) headers.splice(lengthAt, 2);
      lengthAt = -1;
      this.#decode(decoder());
    }
    this.#resume = resume;
    event.status = status;
    response.sendDate = false;
    // undici has read the phrase as UTF-8, and Node refuses to write what came of that.
    response.writeHead(status, (masker?.maskText(statusText) ?? statusText).replace(/[^\t -~]/g, "?"), headers);
    // A stream's first event may be a long way off.
    if (lengthAt < 0) response.flushHeaders();
    return true;
  }

  onData(chunk: Buffer): boolean {
    this.#hasCompressedBytes ||= chunk.length > 0;
    return this.#decoder ? this.#decoder.write(chunk) : this.#write(chunk, this.#resume);
  }

  onComplete(): void {
    if (this.#decoder && this.#hasCompressedBytes) this.#decoder.end();
    else this.#finish();
  }

  onUpgrade(status: number, rawHeaders: Buffer[] | string[] | null, upstream: Duplex): void {
    const { response, masker, event, upgradeHead, done } = this.#exchange;
    const headers = (rawHeaders as Buffer[]).map((part) => this.#text(part));
    upstream.on("error", () => {});
    if (
      this.#ended ||
      (masker && headers.some((part, index) => index % 2 === 0 && /^sec-websocket-extensions$/i.test(part)))
    ) {
      upstream.destroy();
      return this.onError(unmaskable("a WebSocket extension"));
    }
    const agent = response.socket as Socket;
    this.#ended = true;
    event.status = status;
    response.detachSocket(agent);
    const lines = headers.map((part, index) => (index % 2 === 0 ? `${part}: ` : `${part}\r\n`));
    agent.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join("")}\r\n`, "latin1");
    if (upgradeHead?.length) agent.unshift(upgradeHead);
    void relayWebSocket(agent, upstream, masker).then(() => {
      event.bytes = agent.bytesRead + agent.bytesWritten;
      done();
    });
  }

  onError(error: Error): void {
    if (this.#ended) return;
    const { response, fail } = this.#exchange;
    // Past the headers, only a broken connection can tell the agent that the body is not whole.
    if (response.headersSent) response.destroy();
    else fail(error);
    this.#end(response.destroyed ? describeFailure(error) : undefined);
  }

  #text(bytes: Buffer): string {
    return (this.#exchange.masker?.mask(bytes) ?? bytes).toString("latin1");
  }

  #decode(decoder: Transform): void {
    this.#decoder = decoder;
    const resume = (): void => void decoder.resume();
    decoder.on("data", (chunk: Buffer) => this.#write(chunk, resume) || decoder.pause());
    decoder.on("drain", () => this.#resume());
    decoder.on("end", () => this.#finish());
    decoder.on("error", (error) => {
      this.onError(error);
      this.#abort?.();
    });
  }

  #write(chunk: Buffer, resume: () => void): boolean {
    const { response, event } = this.#exchange;
    event.bytes += chunk.length;
    noteSpent(chunk);
    const wasFull = response.writableNeedDrain;
    if (response.write(this.#body?.push(chunk) ?? chunk)) return true;
    if (!wasFull) response.once("drain", resume);
    return false;
  }

  #finish(): void {
    if (this.#ended) return;
    const tail = this.#body?.end();
    this.#exchange.response.end(tail?.length ? tail : undefined);
    this.#end();
  }

  #end(error?: string): void {
    this.#ended = true;
    this.#agent.off("close", this.#onAgentClose);
    this.#decoder?.destroy();
    this.#exchange.event.error ??= error;
    this.#exchange.done();
  }
}
