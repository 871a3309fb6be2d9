// The program in git's container. It works on the agent's git directories for the mirror.
import { Socket } from "node:net";
import { connect } from "../../../handoff/channel.ts";
import { assertMounted, CHANNEL_FD } from "../../../handoff/container.ts";
import { Place, type PlaceSpec } from "../side/place.ts";
import { localSide, type Operation } from "../side/side.ts";
import { LinePeer } from "./line-peer.ts";

export type HelperMethods = {
  hello(start: { mounts: [path: string, identity: string][]; umask: number }): void;
  work(task: { spec: PlaceSpec; operation: Operation; argument: unknown }): Promise<unknown>;
};

const places = new Map<string, Place>();

const methods: HelperMethods = {
  hello({ mounts, umask }) {
    assertMounted(mounts);
    process.umask(umask);
  },
  work({ spec, operation, argument }) {
    const key = JSON.stringify(spec);
    const place = places.get(key) ?? new Place(spec);
    places.set(key, place);
    return (localSide(place) as (operation: Operation, argument: unknown) => Promise<unknown>)(operation, argument);
  },
};

const launcher = new LinePeer(new Socket({ fd: CHANNEL_FD }), () => true);
launcher.on("disconnect", () => process.exit());
connect(launcher, "launcher", methods);
