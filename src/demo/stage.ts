import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { quote } from "shlex";
import { cachesOf } from "../agents/places.ts";
import { AgsError } from "../handoff/errors.ts";
import { builtFile, xdgHome } from "../host/locations.ts";
import { type Environment, pickEnvironment } from "../host/programs.ts";
import { paint } from "../host/terminal.ts";
import { storesOf } from "../workspace/store.ts";

/** A throwaway workspace, configuration and vault, and a count of the claims that were false. */
export class Stage {
  readonly directory = mkdtempSync(join(tmpdir(), "ags-demo-"));
  readonly environment: Environment;
  readonly #harnesses: string[] = [];
  falseClaims = 0;

  constructor(items: Record<string, Record<string, string>>) {
    for (const name of ["bin", "config", "workspace"]) mkdirSync(join(this.directory, name));
    symlinkSync(builtFile("op-stand-in.cjs"), join(this.directory, "bin/op"));
    symlinkSync(join(xdgHome("CONFIG"), "containers"), join(this.directory, "config/containers"));
    this.environment = {
      ...pickEnvironment(/^(HOME|USER|XDG_\w+|CONTAINERS_\w+|DBUS_SESSION_BUS_ADDRESS)$/),
      PATH: [join(this.directory, "bin"), process.env.PATH, dirname(process.execPath)].join(":"),
      XDG_CONFIG_HOME: join(this.directory, "config"),
      XDG_STATE_HOME: join(this.directory, "state"),
      OP_DEMO_ITEMS: JSON.stringify(items),
    };
  }

  write(path: string, text: string): string {
    const file = join(this.directory, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, text);
    return file;
  }

  addHarness(name: string, settings = ""): void {
    this.#harnesses.push(name);
    this.write(`config/ags/harnesses.d/${name}.conf`, `agent = shell\n${settings}`);
  }

  /** A real launch. `meanwhile` gets the script's lines of output while the agent is still running. */
  async launch(args: string[], script: string, meanwhile: (lines: string[]) => Promise<void> | void): Promise<void> {
    console.log(`\n${paint("bold", `$ ags ${args.map(quote).join(" ")}`)}`);
    const command = [...args, "--", "-c", `${script}\necho; echo END; read -r _; true`];
    const child = spawn(builtFile("ags.cjs"), command, {
      cwd: join(this.directory, "workspace"),
      env: this.environment,
      stdio: ["pipe", "pipe", "inherit"],
    });
    const exited = once(child, "exit");
    const lines: string[] = [];
    for await (const line of createInterface(child.stdout)) if (lines.push(line) && line === "END") break;
    try {
      if (lines.pop() !== "END") throw new AgsError("that launch failed", "`ags doctor` checks the set-up", 1);
      await meanwhile(lines.filter(Boolean));
    } finally {
      child.stdin.on("error", () => {}).end();
      await exited;
    }
  }

  claim(text: string, isTrue: boolean): void {
    console.log(`  ${isTrue ? paint("green", "true ") : paint("red", "FALSE")}  ${text}`);
    if (!isTrue) this.falseClaims++;
  }

  remove(): void {
    for (const path of [this.directory, ...this.#harnesses.map(cachesOf), ...this.#harnesses.map(storesOf)])
      rmSync(path, { recursive: true, force: true, maxRetries: 3 });
  }
}
