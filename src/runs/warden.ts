// Stands in for a launcher that Ctrl-Z has stopped. The agent is frozen, but a hostile one can set a timer that
// continues it, and the user may meanwhile replace a path that a mount guards.
import { connect } from "../handoff/channel.ts";
import { isRunning, type KnownProcess, signalKnown } from "../host/processes.ts";
import { endWithLauncher, FIRST_OWN_FD } from "../host/programs.ts";
import { freeze } from "../terminal/freeze.ts";
import { whereHeld } from "../workspace/held-roots.ts";
import { type RunRecord, readRecord, relocated } from "../workspace/records.ts";
import { watchGuards } from "../workspace/tripwire.ts";

export type WardenMethods = {
  watch(run: { init: KnownProcess; record: string; heldCount: number }): void;
};

const FREEZE_EVERY_MS = 500;

const methods: WardenMethods = {
  watch({ init, record, heldCount }) {
    const held = Array.from({ length: heldCount }, (_, at) => FIRST_OWN_FD + at);
    const stored = readRecord(record) as RunRecord;
    const kill = (): void => signalKnown(init, "SIGKILL");
    watchGuards(() => relocated(stored, () => whereHeld(held)), kill);
    setInterval(() => isRunning(init) && freeze(init.pid), FREEZE_EVERY_MS);
  },
};

endWithLauncher();
connect(process, "launcher", methods);
