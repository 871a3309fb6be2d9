// A login's flow listens on a port of its own choosing, to which the provider sends the user's browser.
import { PROXY_PORT } from "../broker/protocol.ts";
import { procFile } from "../host/processes.ts";
import { say } from "../host/terminal.ts";
import type { BrokerProcess } from "./broker-process.ts";

const LISTENING = "0A";
const FIRST_UNPRIVILEGED = 1024;
const LOOK_EVERY_MS = 50;
const MOST_PORTS = 8;

function listeningPorts(pid: number): number[] {
  const sockets = ["tcp", "tcp6"]
    .flatMap((table) => procFile(pid, `net/${table}`).split("\n"))
    .map((line) => line.trim().split(/\s+/));
  return sockets.flatMap(([, local = "", , state]) =>
    state === LISTENING ? Number.parseInt(local.split(":")[1] ?? "", 16) : [],
  );
}

/** Shows each port that the container begins to listen on at the same port of the host's loopback, until `signal`. */
export function publishCallbacks(broker: BrokerProcess, initPid: number, signal: AbortSignal): void {
  const seen = new Set([PROXY_PORT]);
  const timer = setInterval(() => {
    for (const port of listeningPorts(initPid).filter((each) => each >= FIRST_UNPRIVILEGED && !seen.has(each))) {
      if (seen.add(port).size > MOST_PORTS) return;
      broker
        .call("publish", { hostPort: port, port })
        .catch(() =>
          say(
            `port ${port} is in use on the host, so your browser cannot call back; choose a method with a code`,
            "yellow",
          ),
        );
    }
  }, LOOK_EVERY_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
}
