import { PassThrough } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { message, readMessage } from "./wire.ts";

test("a message is read under every split, and what follows it stays in the socket", async () => {
  const property = fc.asyncProperty(
    fc.uint8Array({ maxLength: 30 }),
    fc.infiniteStream(fc.nat(6)),
    async (body, sizes) => {
      const socket = new PassThrough();
      const reading = readMessage(socket);
      const bytes = Buffer.concat([message("p", Buffer.from(body)), Buffer.from("rest")]);
      for (let at = 0; at < bytes.length; await nextTurn()) {
        const end = at + 1 + sizes.next().value;
        socket.write(bytes.subarray(at, end));
        at = end;
      }
      expect(await reading).toEqual({ type: "p", body: Buffer.from(body) });
      expect(`${socket.read()}`).toBe("rest");
    },
  );
  await fc.assert(property, { seed: 2027, numRuns: 300 });
});

test("a connection that ends inside a message is an error", async () => {
  const socket = new PassThrough().end(message("p", Buffer.from("whole")).subarray(0, 7));
  await expect(readMessage(socket)).rejects.toMatchObject({ code: "ECONNRESET" });
});
