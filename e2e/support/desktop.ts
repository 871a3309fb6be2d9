import { spawn } from "node:child_process";
import { once } from "node:events";
import { crc32, deflateSync } from "node:zlib";
import { onTestFinished } from "vitest";

/** An X server of the test's own. `copy` puts something on its clipboard. */
export async function openDesktop() {
  const server = spawn("Xvfb", ["-displayfd", "1", "-nolisten", "tcp"], { stdio: ["ignore", "pipe", "ignore"] });
  onTestFinished(() => server.kill() && once(server, "exit"));
  const DISPLAY = `:${String((await once(server.stdout, "data"))[0]).trim()}`;
  // xclip leaves a process to hold the clipboard, which ends with the server.
  const copy = async (type, bytes) => {
    const stdio = ["pipe", "ignore", "ignore"];
    const xclip = spawn("xclip", ["-display", DISPLAY, "-selection", "clipboard", "-target", type], { stdio });
    xclip.stdin.end(bytes);
    await once(xclip, "exit");
  };
  return { DISPLAY, copy };
}

/** A grey square. */
export function png(side = 64) {
  const word = (number) => Buffer.from(number.toString(16).padStart(8, "0"), "hex");
  const chunk = (name, data) => {
    const body = Buffer.concat([Buffer.from(name), data]);
    return Buffer.concat([word(data.length), body, word(crc32(body))]);
  };
  const row = Buffer.concat([Buffer.from([0]), Buffer.alloc(3 * side, 128)]);
  return Buffer.concat([
    Buffer.from("89504e470d0a1a0a", "hex"),
    chunk("IHDR", Buffer.concat([word(side), word(side), Buffer.from([8, 2, 0, 0, 0])])),
    chunk("IDAT", deflateSync(Buffer.concat(Array(side).fill(row)))),
    chunk("IEND", Buffer.alloc(0)),
  ]);
}
