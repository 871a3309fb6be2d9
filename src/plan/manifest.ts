import { dirname, resolve } from "node:path";
import { quoted } from "../handoff/text.ts";
import { isVariableName, nameProblem, valueProblem } from "../handoff/variables.ts";
import { findProgram } from "../host/programs.ts";
import type { InputFile } from "../workspace/mounts.ts";
import { parseAssignments } from "./assignments.ts";
import { splitCommand } from "./command-line.ts";
import type { GivenValues, Grant, Source } from "./plan.ts";
import { readTextFile } from "./text-file.ts";

/** Literals go into `given`, and whatever is wrong into `problems`. */
export function readManifest(file: InputFile, given: GivenValues, problems: string[]): Grant[] {
  const grants: Grant[] = [];
  for (const { name, value, place } of parseAssignments(readTextFile(file.path), file.path, problems)) {
    const source = nameProblem(name) ?? valueProblem(name, value) ?? parseSource(name, value, file);
    if (typeof source === "string") problems.push(`${place}: ${source}`);
    else grants.push({ name, source, delivery: "auto", origin: "manifest", place });
    if (typeof source !== "string" && source.kind === "literal") given.set(name, value);
  }
  return grants;
}

/** Literal URLs are common, but any other scheme is more likely a slip that would grant the wrong text. */
const URL_SCHEMES = /^(https?|wss?|postgres(ql)?|mysql|rediss?|mongodb(\+srv)?|amqps?|s3|gs|ssh|git|file|sqlite)$/;

/** The source, or what is wrong with it. */
function parseSource(name: string, value: string, file: InputFile): Source | string {
  const [, scheme, rest = ""] = /^([A-Za-z][\w+.-]*):\/\/(.*)$/s.exec(value) ?? [];
  if (scheme === "op") return parseReference(value) ?? `${name} is not of the form op://vault/item/[section/]field`;
  if (scheme === "env")
    return isVariableName(rest) ? callerSource(name, rest) : `${name} is not of the form env://NAME`;
  if (scheme === "cmd") {
    if (file.hostile) return `${name} uses cmd://, but the agent could write this file; move it out of the workspace`;
    const command = splitCommand(rest);
    return command
      ? { kind: "cmd", command, directory: dirname(file.path) }
      : `${name} needs a command, with plain spaces and every quote closed`;
  }
  if (/^(\{\{\s*)?(op|cmd|env):\//i.test(value))
    return `${name} has a malformed reference; start it with op://, cmd:// or env://`;
  if (scheme === undefined || URL_SCHEMES.test(scheme)) return { kind: "literal" };
  return `${name} has an unknown scheme; use op://, cmd:// or env://, or cmd://echo for such a literal`;
}

export function programOf(
  { command: [name = ""], directory }: Source & { kind: "cmd" },
  writable: string[],
): string | undefined {
  return findProgram(name.includes("/") ? resolve(directory, name) : name, writable);
}

export function missingPrograms(grants: Grant[], writable: string[]): string[] {
  return grants.flatMap(({ name, source, place }) =>
    source.kind === "cmd" && !programOf(source, writable)
      ? `${place}: ${name}: ${quoted(source.command[0] ?? "")} is not installed, or lies where the agent can write`
      : [],
  );
}

function callerSource(name: string, variable: string): Source | string {
  const isVaultCredential = variable.startsWith("OP_") && nameProblem(variable);
  return isVaultCredential ? `${name}: ${isVaultCredential}` : { kind: "caller", variable };
}

function parseReference(reference: string): Source | undefined {
  const [path = "", query] = reference.slice("op://".length).split("?");
  const parts = path.split("/");
  if (parts.length < 3 || parts.length > 4 || parts.some((part) => !/^\P{Cc}+$/u.test(part))) return undefined;
  if (query !== undefined) return { kind: "op-read", reference };
  const [vault, item, ...rest] = parts as [string, string, ...string[]];
  return { kind: "op", reference, vault, item, field: rest.pop() as string, section: rest.pop() };
}
