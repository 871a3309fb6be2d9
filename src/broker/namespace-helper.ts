// The host's Node, inside a container's network namespace and no other of its namespaces.
import { createServer, connect as dial } from "node:net";
import { connect } from "../handoff/channel.ts";
import { listen } from "../handoff/listen.ts";
import { endWithLauncher } from "../host/programs.ts";
import { splice } from "../host/splice.ts";
import type { HelperMethods } from "./namespace.ts";

// A dev server may listen on either.
const LOOPBACK = [
  { address: "127.0.0.1", family: 4 },
  { address: "::1", family: 6 },
];
const SOCKET_OPTIONS = { allowHalfOpen: true, noDelay: true };

const methods: HelperMethods = {
  listen,
  publish(port, server) {
    const relay = createServer(SOCKET_OPTIONS, (visitor) => {
      void splice(
        visitor,
        dial({
          ...SOCKET_OPTIONS,
          host: "localhost",
          port,
          autoSelectFamily: true,
          lookup: (_host, _options, answer) => answer(null, LOOPBACK),
        }),
      );
    });
    relay.on("error", () => {}).listen(server);
  },
};

endWithLauncher();
// Node tells of no disconnect while a socket that this process sent is unacknowledged.
process.stdin.on("end", () => process.exit()).resume();
connect(process, "broker", methods);
