import { formatEndpoint } from "../handoff/endpoint.ts";
import type { Context } from "./context.ts";
import type { Status, Summary } from "./protocol.ts";
import { A_SETS_DATABASE } from "./routes.ts";

export function summaryOf({ state, audit }: Context): Summary {
  const refused = [...audit.refused];
  const hostsWithPort = new Set(refused.filter((host) => /:\d+$/.test(host)).map((host) => host.replace(/:\d+$/, "")));
  const usedValues = new Set(state.fronts.filter(({ name }) => audit.used.has(name)).map(({ password }) => password));
  return {
    refused: refused.filter((host) => !hostsWithPort.has(host)),
    unused: [...state.inputs.secrets.keys()].filter(
      (name) => !audit.used.has(name) && !usedValues.has(state.values.get(name) ?? ""),
    ),
    logFailed: !audit.flush(),
  };
}

export function statusOf(context: Context): Status {
  const { routes, fronts, inputs } = context.state;
  const hosts = routes.patterns().map((pattern) => {
    const { access, credentials, isLoginHost, pattern: label } = routes.route(pattern);
    const names = [...new Set(credentials.flatMap((credential) => credential.names))];
    const host = label === A_SETS_DATABASE ? label : formatEndpoint(pattern);
    const plain = access === "all" ? "tunnelled" : access;
    return { host, access: names.length > 0 ? "brokered" : isLoginHost ? "login" : plain, names };
  });
  const databases = fronts.map(({ server, name }) => ({
    host: formatEndpoint(server),
    access: "brokered",
    names: [name],
  }));
  const { open, lockdown } = inputs.policy;
  return { ...summaryOf(context), open, lockdown, hosts: [...databases, ...hosts], names: inputs.names };
}
