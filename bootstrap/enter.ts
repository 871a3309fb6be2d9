// What `ags exec` starts in a live container. It says which process it is, and is then told what to become.
import { closeSync, existsSync, readFileSync, writeSync } from "node:fs";
import { dirname } from "node:path";
import { CHANNEL_FD, type Entry } from "../src/handoff/container.ts";
import { LAUNCH_FAILED, toFailure } from "../src/handoff/errors.ts";
import { become, takeStreams, underInit } from "./become.ts";
import { fitToImage } from "./image.ts";
import { resolveCommand } from "./program.ts";

export function enter(): never {
  writeSync(CHANNEL_FD, String(process.pid));
  const text = readFileSync(CHANNEL_FD, "utf8");
  closeSync(CHANNEL_FD);
  if (!text) process.exit(LAUNCH_FAILED);
  const { command, environment, directory, umask, attachment }: Entry = JSON.parse(text);
  takeStreams(attachment.streams);
  try {
    // A directory of the host's may lie under a mount in here.
    let start = directory;
    while (!existsSync(start)) start = dirname(start);
    process.chdir(start);
    process.umask(umask);
    return become(underInit(resolveCommand(command, environment.PATH ?? ""), attachment), fitToImage(environment));
  } catch (error) {
    const { message, hint, status } = toFailure(error);
    writeSync(2, `ags: ${message}\n  hint: ${hint}\n`);
    process.exit(status);
  }
}
