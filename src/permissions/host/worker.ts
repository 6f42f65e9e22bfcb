// Holds a pi worker to the rules of the agent that has started it. pi-bg fills in the two constants.

import { spawnSync } from "node:child_process";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

const BINARY = "";
const RULES = "";

export default function (pi: ExtensionAPI): void {
  pi.on("tool_call", (event) => {
    if (event.toolName !== "bash") return undefined;
    const input = JSON.stringify({ type: "judge", rules: RULES, command: event.input.command });
    const said = spawnSync(BINARY, ["__extension"], { input, encoding: "utf8" });
    if (said.status !== 0) return { block: true, reason: said.error?.message ?? said.stderr };
    event.input.command = JSON.parse(said.stdout).reply;
    return undefined;
  });
}
