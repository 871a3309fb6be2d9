import { existsSync } from "node:fs";
import { suite } from "./box.ts";
import { giveImages, sh } from "./machine.ts";

/** The program of commit 84d1030, which the Makefile builds. `user` gets its tools image. */
export function olderBuild(user) {
  const copy = `${suite.directory}/older-build`;
  const modules = `${suite.directory}/prefix/lib/node_modules/ags/node_modules`;
  if (!existsSync(copy)) sh(`mkdir ${copy} && cp -a .tools/shared-git/dist ${modules} ${copy}/`);
  if (user) giveImages(user, ["tools"], `${copy}/dist/ags.cjs`);
  return `${copy}/dist/ags.cjs`;
}
