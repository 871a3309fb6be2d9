// The first program in the container. It takes the grants from their descriptors and becomes the agent.
import { closeSync } from "node:fs";
import { connect } from "../src/handoff/channel.ts";
import { assertMounted, type BootstrapMethods, FIRST_SET_FD, GRANTS_FD } from "../src/handoff/container.ts";
import { LAUNCH_FAILED } from "../src/handoff/errors.ts";
import { listen } from "../src/handoff/listen.ts";
import { takePayload, takeVariables } from "../src/handoff/payload.ts";
import { marksOf } from "../src/handoff/secret-marks.ts";
import { noteVariables } from "../src/handoff/secure-note.ts";
import { become, takeStreams, underInit } from "./become.ts";
import { databasesOf } from "./databases.ts";
import { enter } from "./enter.ts";
import { fillHome, linkState } from "./home.ts";
import { fitToImage } from "./image.ts";
import { refuseOtherSpellings } from "./mounts.ts";
import { assertFitsExec, resolveCommand } from "./program.ts";
import { staleFiles } from "./set-up.ts";
import { insideTmux } from "./tmux.ts";

const fromSets = new Map<string, string>();
let setTitles: string[] = [];
let exec: (() => never) | undefined;
let committed = false;

const methods: BootstrapMethods = {
  hello() {},
  listen,

  openHome({ agent, state, ownLogin, stamps }) {
    linkState(state, ownLogin);
    return staleFiles(agent, stamps);
  },

  readSets(titles) {
    setTitles = titles;
    return titles.map((title, index) => {
      const variables = noteVariables(takePayload(FIRST_SET_FD + index), title, true);
      closeSync(FIRST_SET_FD + index);
      for (const [name, value] of variables) fromSets.set(name, value);
      return [...variables.keys()];
    });
  },

  prepare({ command, environment, brokered, home, secretNames, tmux, mounts, workspace, umask, attachment }) {
    assertMounted(mounts);
    refuseOtherSpellings(mounts.map(([path]) => path));
    process.chdir(workspace);
    const homeAdvice = fillHome(home);
    process.umask(umask);

    // The resolver sent only the grants that no set overrides.
    const grants = [...takeVariables(GRANTS_FD), ...brokered];
    closeSync(GRANTS_FD);
    for (const [name] of grants) fromSets.delete(name);
    const variables = new Map([...Object.entries(fitToImage(environment)), ...fromSets, ...grants]);

    const agent = resolveCommand(command, environment.PATH ?? "");
    const argv = underInit(tmux ? insideTmux(agent, environment.PATH ?? "") : agent, attachment);
    assertFitsExec(argv, variables, setTitles);
    exec = () => {
      takeStreams(attachment.streams);
      return become(argv, Object.fromEntries(variables));
    };
    const { databases, advice } = databasesOf(variables, fromSets);
    const marks = secretNames.flatMap((name) => marksOf(name, variables.get(name) ?? ""));
    return { databases, advice: [...homeAdvice, ...advice], marks };
  },

  commit() {
    committed = true;
  },
};

if (process.argv[2] === "enter") enter();
connect(process, "launcher", methods);
process.on("disconnect", () => {
  if (!committed || !exec) process.exit(LAUNCH_FAILED);
  exec();
});
