// Runs the extension's bundle, which `scripts/bundle` makes of `start.ts` and all that it imports.
// Left to pi, those files would be compiled one by one, which takes it a second after each reboot
// and upgrade. But pi gives its own modules only to a file that it compiles, so this one passes them on.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { compileFunction } from "node:vm";
import * as agent from "@earendil-works/pi-coding-agent";
import * as tui from "@earendil-works/pi-tui";
import type { start as bundledStart } from "./start.ts";

const PI_MODULES: Record<string, unknown> = {
  "@earendil-works/pi-coding-agent": agent,
  "@earendil-works/pi-tui": tui,
};

export const start: typeof bundledStart = (...args) => {
  const filename = fileURLToPath(new URL("extension.cjs", import.meta.url));
  const run = compileFunction(readFileSync(filename, "utf8"), ["module", "require"], { filename });
  const bundle: { exports?: { start: typeof bundledStart } } = {};
  run(bundle, (name: string) => PI_MODULES[name] ?? process.getBuiltinModule(name));
  bundle.exports?.start(...args);
};
