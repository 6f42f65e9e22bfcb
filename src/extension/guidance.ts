// Tells the model which agents there are, and whether it is to lead them.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Binary } from "./binary.ts";

const ENTRY = "pi-bg-fusion";

export function registerGuidance(pi: ExtensionAPI, binary: Binary): void {
  pi.on("before_agent_start", async ({ systemPromptOptions: options }, ctx) => {
    if (!options.selectedTools.some((tool) => tool === "bg_task" || tool === "task")) return;
    const guidance = await binary.guidance(ctx, leads(ctx)).catch(() => undefined);
    if (guidance) options.sections.delegation = guidance;
  });

  pi.registerCommand("bg-fusion", {
    description: "Lead mode, in which the model delegates decided work: /bg-fusion on|off",
    handler: async (args, ctx) => {
      const wanted = args.trim().toLowerCase();
      if (wanted !== "on" && wanted !== "off") {
        return ctx.ui.notify("Type /bg-fusion on, or /bg-fusion off.", "warning");
      }
      pi.appendEntry(ENTRY, wanted === "on");
      ctx.ui.notify(`Lead mode is ${wanted} in this session.`, "info");
    },
  });
}

/** What the person last chose in this session. */
function leads(ctx: ExtensionContext): boolean | undefined {
  const entries = ctx.sessionManager.getEntries();
  const choice = entries.findLast((entry) => entry.type === "custom" && entry.customType === ENTRY);
  return choice?.type === "custom" ? choice.data === true : undefined;
}
