// Offers the binary's tools to pi's model.

import type { AgentToolResult, ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Binary, Details, Reply, ToolSpec } from "./binary.ts";
import type { Delivery } from "./delivery.ts";

export function registerTools(
  pi: ExtensionAPI,
  binary: Binary,
  delivery: Delivery,
  tools: ToolSpec[],
): void {
  for (const tool of tools) {
    pi.registerTool({
      ...tool,
      label: tool.name,
      async execute(_id, args, signal, onUpdate, ctx) {
        // The binary learns from the outbox what the model has already been told.
        await delivery.acknowledge(ctx);
        let details: Details = { notices: [] };
        try {
          const reply = await binary.tool(ctx, tool.name, args, signal, (update) => {
            details = update.details;
            onUpdate?.(result(update));
          });
          delivery.expect(reply.details.notices);
          return result(reply);
        } catch (error) {
          if (!signal?.aborted) throw error;
          const text = `Cancelled. ${details.name ?? "Any job"} goes on in the background.`;
          return result({ text, details, isError: true });
        }
      },
    });
  }
}

function result({ text, details, isError }: Reply): AgentToolResult<Details> {
  return { content: [{ type: "text", text }], details, isError };
}
