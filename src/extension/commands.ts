// Slash commands: the same tools, answering the person and not the model.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Binary } from "./binary.ts";
import { headline } from "./render.ts";
import { ownUsage } from "./usage.ts";
import type { Reply } from "./wire.ts";

export function registerCommands(pi: ExtensionAPI, binary: Binary): void {
  pi.registerCommand("bg-list", {
    description: "List this session's background jobs",
    handler: async (_args, ctx) => show(ctx, await binary.tool(ctx, "bg_list", {})),
  });

  pi.registerCommand("bg-cost", {
    description: "Show what this session and its workers have cost",
    handler: async (_args, ctx) => ctx.ui.notify(await binary.cost(ctx, ownUsage(ctx)), "info"),
  });

  pi.registerCommand("bg-kill", {
    description: "Stop a background job: /bg-kill [NAME]",
    handler: async (args, ctx) => {
      const name = args.trim() || (await chooseLiveJob(ctx, binary));
      if (!name) return;
      const reply = await binary.tool(ctx, "bg_kill", { name });
      // The rest is in the job's notice, which tells the model too.
      show(ctx, reply.isError ? reply : { ...reply, text: headline(reply.text, "").text });
    },
  });
}

async function chooseLiveJob(ctx: ExtensionContext, binary: Binary): Promise<string | undefined> {
  const live = await binary.tool(ctx, "bg_list", { only_running: true });
  if (live.details.jobs) {
    // The first line has the counts, and each row begins with a name that reaches its job.
    const rows = live.text.split("\n").slice(1, 1 + live.details.jobs.length);
    return (await ctx.ui.select("Stop which job?", rows))?.split(" ")[0];
  }
  show(ctx, live);
  return undefined;
}

function show(ctx: ExtensionContext, reply: Reply): void {
  ctx.ui.notify(reply.text, reply.isError ? "error" : "info");
}
