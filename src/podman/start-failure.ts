import { AgsError } from "../handoff/errors.ts";
import { uid } from "../host/locations.ts";
import { findProgram } from "../host/programs.ts";
import { podmanFailure } from "./podman.ts";

const HELPERS = ["pasta", "slirp4netns"];

/** With both helpers or neither, Podman's own default decides. */
export function openNetwork(writable: string[]): string {
  const installed = uid === 0 ? [] : HELPERS.filter((helper) => findProgram(helper, writable));
  return installed.length === 1 ? (installed[0] as string) : "private";
}

/** The helper to try next, if Podman's words blame the other. */
export function otherNetwork(podmanOutput: string): string | undefined {
  const blamed = /pasta|slirp4netns/.exec(podmanOutput)?.[0];
  return blamed && HELPERS.find((helper) => helper !== blamed);
}

/** Podman could not start the container. */
export class StartFailure extends AgsError {
  readonly podmanOutput: string;

  constructor(podmanOutput: string, projectImage: string | undefined) {
    const { message, hint } = explain(podmanOutput, projectImage);
    super(message, hint);
    this.podmanOutput = podmanOutput;
  }
}

function explain(podmanOutput: string, projectImage: string | undefined): AgsError {
  const cannotRunNode =
    /exec .*bin\/node\b.*no such file|GLIBC|loading shared librar|Error relocating|exec format/i.exec(podmanOutput);
  if (projectImage && cannotRunNode) {
    const reason = /GLIBC/.test(podmanOutput)
      ? "its glibc or libstdc++ is too old"
      : "it has no glibc, or lacks a library that Node needs";
    return new AgsError(
      `the image ${projectImage} cannot run ags's Node: ${reason}`,
      "use an image with glibc 2.28 or later and libstdc++, such as Debian, Ubuntu or Fedora; Alpine has none",
    );
  }
  return podmanFailure("Podman could not start the container", podmanOutput);
}
