// Loaded into every pi worker, even a minimal one. It does what cannot be done from outside.

import { readFileSync } from "node:fs";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

interface Briefing {
  systemPrompt: string;
}

export default function (pi: ExtensionAPI): void {
  const briefing: Briefing = JSON.parse(readFileSync(process.env.PI_BG_BRIEFING ?? "", "utf8"));

  // A section, because `--append-system-prompt` would displace the user's APPEND_SYSTEM.md.
  pi.on("before_agent_start", (event) => {
    event.systemPromptOptions.sections.background_worker = briefing.systemPrompt;
  });
}
