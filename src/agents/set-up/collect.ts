// Gathers what a run gets of the user's set-up: first from the agent's directory on the host, by allow-list, and then
// all of `agents/NAME/` in ags's configuration.
import { basename, join } from "node:path";
import { AgsError } from "../../handoff/errors.ts";
import { type Settings, withOverrides } from "../../handoff/settings.ts";
import { entryAt, filesIn } from "../../host/files.ts";
import { realPath } from "../../host/locations.ts";
import { stampOf } from "../../workspace/hostile-files.ts";
import type { WorkingFiles } from "../../workspace/reach.ts";
import type { Agent } from "../agent.ts";
import { riskyKeyOf } from "./definitions.ts";
import { type Bounds, follow, NEVER_COPIED } from "./links.ts";
import { type SetUpList, SHARED_SKILLS } from "./lists.ts";
import { hostDirectoryOf, listedPaths } from "./on-host.ts";
import { plainPart, readSettings } from "./settings-files.ts";

export interface SetUpSources {
  /** Whether the agent's directory on the host is read. */
  fromHost: boolean;
  /** The directories that are laid over it. A later one wins. */
  overlays: string[];
}

export interface SetUp {
  /** By path under the home. */
  files: Map<string, { source: string; stamp: string }>;
  settings: Record<string, Settings>;
  /** For `ags explain`: paths on the host, each with a key after it if it is a setting. */
  came: string[];
  stayed: { what: string; reason: string; isFault?: true }[];
}

const MOST_FILES = 5000;
const MOST_BYTES = 64 * 1024 * 1024;
/** With these, a skill can be a whole plugin. */
const NOT_FROM_HOST = /\/(\.[^/]*|hooks\.json|mcp\.json)$/;

export function collectSetUp(agent: Agent, sources: SetUpSources, files: WorkingFiles): SetUp {
  const collector = new Collector({ ...files, exempt: [...listedPaths(), ...sources.overlays.map(realPath)] });
  const list = agent.setUp;
  if (list && sources.fromHost)
    for (const each of list.hasSharedSkills ? [list, SHARED_SKILLS] : [list]) collector.addUsers(each);
  const logins = [agent.login?.held?.path, agent.login?.own?.inHome].map((path) => basename(path ?? ""));
  if (list) for (const overlay of sources.overlays) collector.addOverlay(overlay, list, logins);
  collector.dropRiskyDefinitions();
  return collector.setUp;
}

class Collector {
  readonly setUp: SetUp = { files: new Map(), settings: {}, came: [], stayed: [] };
  readonly #bounds: Bounds;
  /** The files from the agent's directory on the host that no overlay has replaced, by path under the home. */
  readonly #usersFiles = new Map<string, { shown: string; path: string }>();
  #isOverlay = false;
  #bytes = 0;
  #entries = 0;

  constructor(bounds: Bounds) {
    this.#bounds = bounds;
  }

  addUsers(list: SetUpList): void {
    const directory = hostDirectoryOf(list);
    for (const name of filesIn(directory).sort()) {
      const [shown, entry] = [join(directory, name), join(realPath(directory), name)];
      // opencode reads either name.
      const settingsName = name.replace(/\.jsonc$/, ".json");
      const keys = list.settings[settingsName];
      if (list.items.includes(name)) this.#addItem(entry, shown, join(list.directory, name));
      else if (keys?.length) this.#addSettings(entry, shown, join(list.directory, settingsName), keys);
      else this.setUp.stayed.push({ what: shown, reason: "not on the list" });
    }
  }

  addOverlay(directory: string, list: SetUpList, logins: string[]): void {
    this.#isOverlay = true;
    for (const name of filesIn(directory).sort()) {
      const [shown, entry] = [join(directory, name), join(realPath(directory), name)];
      const settingsName = name.replace(/\.jsonc$/, ".json");
      if (logins.includes(name))
        this.setUp.stayed.push({ what: shown, reason: "it is a login; use `ags login`", isFault: true });
      else if (settingsName in list.settings) this.#addSettings(entry, shown, join(list.directory, settingsName));
      else this.#addItem(entry, shown, join(list.directory, name));
    }
  }

  /** Last, so that nothing is said of a file that the user has also put in an overlay. */
  dropRiskyDefinitions(): void {
    for (const [inHome, { shown, path }] of this.#usersFiles) {
      const key = riskyKeyOf(path, inHome);
      if (!key) continue;
      this.setUp.files.delete(inHome);
      this.#leave(shown, `it sets ${key}, which comes only from agents/NAME/ in ags's configuration`);
    }
  }

  #leave(what: string, reason: string): void {
    this.setUp.stayed.push({ what, reason, isFault: true });
  }

  #addItem(entry: string, shown: string, inHome: string): void {
    const before = this.#bytes + this.setUp.files.size;
    this.#addTree(entry, shown, inHome, []);
    if (this.#bytes + this.setUp.files.size > before) this.setUp.came.push(shown);
  }

  #addTree(entry: string, shown: string, inHome: string, above: string[]): void {
    if (++this.#entries === 4 * MOST_FILES) this.#leave(shown, "there is too much to copy, so the rest stays too");
    if (this.#entries >= 4 * MOST_FILES) return;
    if (!this.#isOverlay && NOT_FROM_HOST.test(inHome) && above.length > 0)
      return void this.setUp.stayed.push({ what: shown, reason: "it could hold a hook, a server or a key" });
    const followed = follow(entry, this.#bounds, above);
    if ("refusal" in followed) return this.#leave(shown, followed.refusal);
    const { path } = followed;
    const stats = entryAt(path);
    if (stats?.isDirectory() && !above.includes(path)) {
      for (const name of filesIn(path).filter((inner) => !NEVER_COPIED.test(inner)))
        this.#addTree(join(path, name), join(shown, name), join(inHome, name), [...above, path]);
    } else if (stats?.isFile()) {
      if (this.setUp.files.size >= MOST_FILES || this.#bytes + stats.size > MOST_BYTES)
        return this.#leave(shown, `the set-up is limited to ${MOST_FILES} files and ${MOST_BYTES >> 20} MiB`);
      this.#bytes += stats.size;
      this.setUp.files.set(inHome, { source: path, stamp: stampOf(path) });
      if (this.#isOverlay) this.#usersFiles.delete(inHome);
      else this.#usersFiles.set(inHome, { shown, path });
    }
  }

  /** Without `keys`, the file is ags's own configuration: all of it crosses, and a mistake in it stops the launch. */
  #addSettings(entry: string, shown: string, inHome: string, keys?: string[]): void {
    const followed = follow(entry, { ...this.#bounds, exempt: [...this.#bounds.exempt, entry] });
    if ("refusal" in followed) return this.#leave(shown, followed.refusal);
    const read = readSettings(followed.path, inHome);
    if (typeof read === "string") {
      if (keys) return this.#leave(shown, read);
      throw new AgsError(`${shown}: ${read}`, "correct it, or move it away");
    }
    const { plain, taken, left } = keys ? plainPart(read, keys) : { plain: read, taken: Object.keys(read), left: [] };
    this.setUp.settings[inHome] = withOverrides(this.setUp.settings[inHome] ?? {}, plain);
    for (const key of taken) this.setUp.came.push(`${shown}: ${key}`);
    for (const key of left) this.setUp.stayed.push({ what: `${shown}: ${key}`, reason: "not on the list" });
  }
}
