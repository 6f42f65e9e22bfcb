// The loader that `pi-bg install` places. It has the binary bring this folder up to date, and only
// then loads the rest, so an upgraded binary never meets an old extension.

import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Request } from "./wire.ts";

export default async function (pi: ExtensionAPI): Promise<void> {
  const dir = dirname(fileURLToPath(import.meta.url));
  const installed = readFileSync(join(dir, "binary-path"), "utf8");
  const path = existsSync(installed) ? installed : "pi-bg";
  const { reply, cause } = ask(path, { type: "load", dir });
  if (reply === undefined) warnOff(pi, cause, `Run \`pi-bg install\` again, or remove ${dir}.`);
  else (await import("./main.ts")).start(pi, path, reply);
}

export function ask(path: string, request: Request): { reply?: string; cause?: string } {
  const input = JSON.stringify(request);
  const { status, stdout, stderr, error } = spawnSync(path, ["__extension"], {
    input,
    encoding: "utf8",
  });
  return status === 0 ? { reply: stdout } : { cause: error?.message ?? stderr.trim() };
}

/** An extension that throws would keep pi from starting. */
export function warnOff(pi: ExtensionAPI, cause: string | undefined, next: string): void {
  pi.on("session_start", (_event, ctx) => {
    // Another copy may be there, and work.
    if (pi.getAllTools().some((tool) => tool.name === "bg_bash")) return;
    const text = `pi-bg is off (${cause}). ${next}`;
    if (ctx.hasUI) ctx.ui.notify(text, "warning");
    else console.error(text);
  });
}
