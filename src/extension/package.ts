// The npm package's entry, which `scripts/pack` joins with its imports. npm keeps the package and
// its binary at one version, so there is nothing to bring up to date.

import { createRequire } from "node:module";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { ask, warnOff } from "./index.ts";
import { start } from "./main.ts";

const PLATFORM_PACKAGE = `pi-bg-${process.platform}-${process.arch}`;

export default function (pi: ExtensionAPI): void {
  const root = fileURLToPath(new URL(".", import.meta.url));
  let path: string;
  try {
    path = createRequire(root).resolve(`${PLATFORM_PACKAGE}/pi-bg`);
  } catch {
    const next = "Install it with its optional dependencies, on Linux or macOS.";
    warnOff(pi, `the package ${PLATFORM_PACKAGE} is missing`, next);
    return;
  }
  const { reply, cause } = ask(path, { type: "describe", dir: join(root, "skill") });
  if (reply === undefined) {
    warnOff(pi, cause, "Install the package again.");
    return;
  }
  // Notices name commands such as `pi-bg worktree merge`, for pi's shell tool to run.
  const commands = join(root, "bin");
  const dirs = process.env.PATH?.split(delimiter) ?? [];
  if (!dirs.includes(commands)) process.env.PATH = [...dirs, commands].join(delimiter);
  start(pi, path, reply, true);
}
