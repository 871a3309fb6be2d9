import { controlClient } from "../broker/control.ts";
import { parseAllowed, parsePublished } from "../plan/request-checks.ts";
import { chooseRun, controlSocket } from "../runs/registry.ts";
import { reload } from "../runs/reload.ts";
import { print, section } from "./output.ts";

export async function status(name: string | undefined): Promise<void> {
  const run = chooseRun(name);
  const { open, lockdown, hosts, names, refused, unused } = await controlClient(controlSocket(run))("status", null);
  const sections = [
    section(
      `${run.name}: network ${open ? "open" : "closed"}${lockdown ? ", lockdown" : ""}`,
      hosts.map((host) => [host.host, host.access, host.names.join(" ")]),
    ),
    section(
      "Names",
      names.map((grant) => [
        grant.name,
        grant.delivery,
        grant.origin,
        unused.includes(grant.name) ? "not used yet" : "",
      ]),
    ),
    section(
      "Refused",
      refused.map((host) => [host]),
    ),
  ];
  await print(sections.join("\n\n"));
}

export async function allow(text: string, name: string | undefined): Promise<void> {
  const host = parseAllowed(text);
  const run = chooseRun(name);
  const hasPort = await controlClient(controlSocket(run))("allow", host);
  const caveat = hasPort ? "" : ", but only through the proxy variables: that port is in use inside";
  await print(`${run.name} may now reach ${host}${caveat}`);
}

export async function reloadRun(name: string | undefined): Promise<void> {
  const run = chooseRun(name);
  const { rotated, ignored } = await reload(run);
  await print(
    `${run.name} is reloaded; ${rotated.length > 0 ? `new values for ${rotated.join(", ")}` : "no value changed"}`,
  );
  if (ignored.length > 0) await print(`a run gets no new names; launch again for ${ignored.join(", ")}`);
}

export async function publish(text: string, name: string | undefined): Promise<void> {
  const wanted = parsePublished(text);
  const hostPort = await controlClient(controlSocket(chooseRun(name)))("publish", wanted);
  await print(`127.0.0.1:${hostPort}`);
}
