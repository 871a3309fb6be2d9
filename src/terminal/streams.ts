// The container gets none of the caller's descriptors, because through /proc a program can open any that it has
// again: it could overwrite the file on its stdin, or write into the pipe that a host shell reads its script from.
// It gets a terminal or pipes of ags's own instead, and ags carries the bytes.
import { isatty } from "node:tty";
import type { StreamPlaces } from "../handoff/container.ts";

export const isOnTerminal = (): boolean => isatty(0) && isatty(1);

/** What the streams need in order to carry bytes, and to be cleaned up if ags is killed. */
export interface StreamTools {
  /** The path of the host's `cat`. */
  cat: string;
  /** Tells the reaper of a process or of the terminal's earlier modes. Returns a function that takes it back. */
  note(kind: "tree" | "modes", value: number | string): () => void;
}

export interface TerminalEvents {
  typed(): void;
  /** The program wants the keyboard while the run is in the background. Returns false if the run goes on anyway. */
  needsForeground(): boolean;
}

/** The methods are called in this order, though the last two may come at any point. */
export interface Streams {
  /** For Podman to pass on. */
  readonly containerFds: number[];
  /** Whether a signal should reach the program's children too, since it may be the terminal's Ctrl-C. */
  readonly signalsGroup: boolean;
  /** Whether the last key was a Ctrl-C that the program's terminal turned into a signal. */
  readonly wasInterruptTyped: boolean;
  /** Podman has been started. */
  handedOver(): void;
  /** `firstFd` is the number that the first of `containerFds` has in the container. */
  open(initPid: number, firstFd: number): StreamPlaces;
  /** The program is about to start. */
  start(events: TerminalEvents): void;
  /** The run is about to stop, so what is typed from now on is the shell's. */
  holdInput(): void;
  /** Gives the terminal back to the shell. */
  pause(): Promise<void>;
  /** Takes the terminal again, if the run is in the foreground. */
  resume(): void;
  /** The program has gone. Passes on its last output, unless the reader is slow, and restores the terminal. */
  close(wasKilled: boolean, giveUp: Promise<unknown>): Promise<void>;
  /** Waits for a slow reader, or after `giveUp` leaves that to the relay. Returns why some of the input or output could not be carried. */
  flush(giveUp: Promise<unknown>): Promise<string | undefined>;
}
