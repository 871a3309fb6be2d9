import { spawn } from "node:child_process";
import { expect, test } from "vitest";
import { connect } from "./channel.ts";
import { listen } from "./listen.ts";

test("calls fail when the other side dies before it has taken a socket", async () => {
  // Like a Node that is busy, it never acknowledges the socket.
  const child = spawn("sleep", ["60"], { stdio: ["ignore", "ignore", "ignore", "ipc"] });
  const call = connect(child, "helper");
  const socket = await listen({ address: "127.0.0.1", port: 0 });
  const calls = Promise.allSettled([call("take", null, socket), call("queued", null)]);
  await expect.poll(() => socket.listening).toBe(false);
  child.kill("SIGKILL");
  const failures = [...(await calls), ...(await Promise.allSettled([call("later", null)]))];
  expect(failures.map(({ reason }) => reason.message)).toEqual(Array(3).fill("the helper stopped unexpectedly"));
});
