import { once } from "node:events";
import { connect, createServer } from "node:net";
import { text } from "node:stream/consumers";
import type { Call } from "../handoff/channel.ts";
import { AgsError, fromFailure, toFailure } from "../handoff/errors.ts";
import type { ControlMethods } from "./protocol.ts";

/** One JSON question and answer per connection. The socket lies in a directory that no container sees. */
export async function serveControl(path: string, methods: ControlMethods): Promise<void> {
  // One change at a time, so that none is built on a state that another is replacing.
  let previous: Promise<unknown> = Promise.resolve();
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    let question = "";
    const answer = async (): Promise<unknown> => {
      const { method, argument } = JSON.parse(question);
      return methods[method as keyof ControlMethods](argument as never);
    };
    socket.setEncoding("utf8").on("error", () => {});
    socket.on("data", (part) => {
      question += part;
    });
    socket.on("end", () => {
      previous = previous
        .then(answer)
        .then(
          (result) => ({ result }),
          (error) => ({ failure: toFailure(error) }),
        )
        .then((reply) => socket.end(JSON.stringify(reply)));
    });
  });
  await once(server.listen(path), "listening");
}

const MOST_WAIT_MS = 10_000;

export function controlClient(path: string): Call<ControlMethods> {
  return async (method, ...[argument]) => {
    const socket = connect({ path, signal: AbortSignal.timeout(MOST_WAIT_MS) });
    const reply = await text(socket.end(JSON.stringify({ method, argument }))).catch(() => "");
    if (!reply) throw new AgsError("that run's broker is not answering", "stop the run and launch it again");
    const { result, failure } = JSON.parse(reply);
    if (failure) throw fromFailure(failure);
    return result;
  };
}
