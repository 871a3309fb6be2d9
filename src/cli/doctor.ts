import { printable } from "../handoff/text.ts";
import { paint } from "../host/terminal.ts";
import { examineMachine, type Finding } from "./doctor-checks.ts";
import { print, printJson } from "./output.ts";

const COLOURS = { ok: "green", warning: "yellow", failed: "red" } as const;
const [STATUS_WIDTH, CHECK_WIDTH] = [8, 15];

function describe({ check, status, detail, fix }: Finding): string {
  const start = paint(COLOURS[status], status.padEnd(STATUS_WIDTH)) + check.padEnd(CHECK_WIDTH);
  const remedy = fix ? [`${" ".repeat(STATUS_WIDTH + CHECK_WIDTH)}fix: ${fix}`] : [];
  return start + [...detail.split("\n").map(printable), ...remedy].join("\n");
}

export async function doctor(json: boolean | undefined): Promise<number> {
  const findings = await examineMachine();
  await (json ? printJson(findings) : print(findings.map(describe).join("\n")));
  return findings.some(({ status }) => status === "failed") ? 1 : 0;
}
