// The loader. It has the binary bring this folder up to date, and only then loads the rest, so
// an upgraded binary never meets an old extension.

import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default async function (pi: ExtensionAPI): Promise<void> {
  const dir = dirname(fileURLToPath(import.meta.url));
  const installed = readFileSync(join(dir, "binary-path"), "utf8");
  const path = existsSync(installed) ? installed : "pi-bg";
  const input = JSON.stringify({ type: "load", dir });
  const loaded = spawnSync(path, ["__extension"], { input, encoding: "utf8" });
  if (loaded.status === 0) {
    const { start } = await import("./main.ts");
    start(pi, path, loaded.stdout);
    return;
  }
  // An extension that throws would keep pi from starting.
  const cause = loaded.error?.message ?? loaded.stderr.trim();
  pi.on("session_start", (_event, ctx) => {
    const text = `pi-bg is off (${cause}). Run \`pi-bg install\` again, or remove ${dir}.`;
    if (ctx.hasUI) ctx.ui.notify(text, "warning");
    else console.error(text);
  });
}
