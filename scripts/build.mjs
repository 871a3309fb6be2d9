// Bundles each program into dist/. A dynamic import() of a source file becomes a bundle of its own,
// so a launch parses no code that it does not run.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, copyFileSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { build } from "esbuild";

const read = (path) => readFileSync(path, "utf8");
const bundles = new Map([
  ["ags", "src/cli/entry.ts"],
  ["helper", "src/host/helper-entry.ts"],
  ["launcher", "src/cli/main.ts"],
  ["bootstrap", "bootstrap/main.ts"],
  ["broker", "src/broker/main.ts"],
  ["resolver", "src/vault/resolver.ts"],
  ["namespace-helper", "src/broker/namespace-helper.ts"],
  ["sweeper", "src/runs/sweeper.ts"],
  ["warden", "src/runs/warden.ts"],
  ["refresher", "src/broker/logins/refresher.ts"],
  ["git-helper", "src/workspace/git/container/git-helper.ts"],
  ["op-stand-in", "src/demo/op-stand-in.ts"],
]);
const headers = { ags: read("src/cli/header.sh"), "op-stand-in": "#!/usr/bin/env node" };

const splitAndStub = {
  name: "split-and-stub",
  setup(bundler) {
    bundler.onResolve({ filter: /^\..*\.ts$/ }, ({ kind, path, resolveDir }) => {
      if (kind !== "dynamic-import") return undefined;
      const name = basename(path, ".ts");
      const source = resolve(resolveDir, path);
      if (resolve(bundles.get(name) ?? source) !== source) throw new Error(`two bundles are named ${name}`);
      bundles.set(name, source);
      return { path: `./${name}.cjs`, external: true };
    });
    // Optional extras of libraries: left as require() calls, they would be looked for on disk.
    const unused = /^(ssh2|bufferutil|utf-8-validate|supports-color|pg-native|pg-cloudflare)$/;
    bundler.onResolve({ filter: unused }, ({ path }) => ({ path, namespace: "absent" }));
    bundler.onLoad({ filter: /^ssh2$/, namespace: "absent" }, () => ({ contents: "module.exports = {};" }));
    bundler.onLoad({ filter: /./, namespace: "absent" }, () => ({ contents: 'throw new Error("not bundled");' }));
  },
};

rmSync("dist", { recursive: true, force: true });
mkdirSync("dist");
const recipe = createHash("sha256").update(read("images/Containerfile")).digest("hex").slice(0, 12);
const libraries = new Set();
for (const [name, source] of bundles) {
  const outfile = `dist/${name}.cjs`;
  const { metafile } = await build({
    entryPoints: [source],
    outfile,
    bundle: true,
    platform: "node",
    target: "node20.19",
    mainFields: ["module", "main"],
    supported: { "dynamic-import": false },

    define: {
      AGS_VERSION: JSON.stringify(JSON.parse(read("package.json")).version),
      AGS_RECIPE: JSON.stringify(recipe),
    },
    banner: { js: headers[name] ?? "" },
    legalComments: "none",
    metafile: true,
    plugins: [splitAndStub],
  });
  if (name in headers) chmodSync(outfile, 0o755);
  for (const input of Object.keys(metafile.inputs)) libraries.add(/.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0]);
}

const startedDirectly = ["ags", "helper", "bootstrap", "namespace-helper", "sweeper", "git-helper", "op-stand-in"];
const loaded = [...bundles.keys()].filter((name) => !startedDirectly.includes(name));
execFileSync(process.execPath, ["scripts/bytecode.mjs", ...loaded.map((name) => `dist/${name}.cjs`)]);

copyFileSync("images/Containerfile", "dist/Containerfile");
copyFileSync("images/base.sh", "dist/base.sh");
copyFileSync("src/workspace/git/whole-switch.sh", "dist/whole-switch.sh");
// Stops Node from consulting any package.json above dist/, which an agent might be able to write.
writeFileSync("dist/package.json", '{ "type": "commonjs" }\n');
const notices = [...libraries].filter(Boolean).flatMap((directory) =>
  readdirSync(directory)
    .filter((file) => /^licen[cs]e/i.test(file))
    .map((file) => `# ${directory.replace(/.*node_modules\//, "")}\n\n${read(join(directory, file))}`),
);
writeFileSync("dist/THIRD-PARTY-LICENSES.txt", notices.sort().join("\n\n"));
