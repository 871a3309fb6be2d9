// The writable directories are held open for as long as a run lasts, so that they are found again if they are renamed.
import { openSync, readlinkSync } from "node:fs";
import { O_PATH } from "../host/locations.ts";

export const holdOpen = (directories: string[]): number[] => directories.map((path) => openSync(path, O_PATH));

/** Where each is now. That of one which has been removed ends in ` (deleted)`. */
export const whereHeld = (fds: number[]): string[] => fds.map((fd) => readlinkSync(`/proc/self/fd/${fd}`));
