import type { ChildProcess } from "node:child_process";
import type { BrokerMethods, LauncherMethods, Summary } from "../broker/protocol.ts";
import { type Call, connect } from "../handoff/channel.ts";
import { signalChild } from "../host/processes.ts";
import { pickEnvironment, spawnOwn } from "../host/programs.ts";
import { say } from "../host/terminal.ts";

const SUMMARY_WAIT_MS = 2000;

/** The launcher's hold on one run's broker. */
export class BrokerProcess {
  readonly #child: ChildProcess;
  readonly call: Call<BrokerMethods>;
  #isFinished = false;

  constructor(brokeredFd: number, launcher: LauncherMethods) {
    const env = {
      ...pickEnvironment(/^((https?|all|no)_proxy|SSL_CERT_FILE|PATH)$/i),
      // Under its own name, Node would parse that file before the broker could start.
      AGS_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS,
    };
    this.#child = spawnOwn("broker", [brokeredFd], env);
    this.call = connect(this.#child, "broker", launcher);
  }

  /** Its sockets die with it, so the agent is left with no network at all. */
  reportDeath(): void {
    this.#child.once("exit", () => {
      if (!this.#isFinished)
        say("the broker has stopped, so nothing gets through it any more; launch again to get it back", "red");
    });
  }

  async finish(): Promise<Summary | undefined> {
    this.#isFinished = true;
    const timer = setTimeout(() => signalChild(this.#child, "SIGKILL"), SUMMARY_WAIT_MS);
    const summary = await this.call("finish", null).catch(() => undefined);
    clearTimeout(timer);
    if (this.#child.connected) this.#child.disconnect();
    return summary;
  }
}
