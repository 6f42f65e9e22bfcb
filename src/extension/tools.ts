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
  // pi runs one message's calls in parallel, but a later call may name an earlier one's job. So
  // each waits for the first word of the one before.
  let earlier = Promise.resolve();
  for (const tool of tools) {
    pi.registerTool({
      ...tool,
      label: tool.name,
      // A call from a script is not saved in the session, so it could not deliver a result.
      exposure: "model-only",
      async execute(_id, args, signal, onUpdate, ctx) {
        const [turn, underWay] = [earlier, Promise.withResolvers<void>()];
        earlier = underWay.promise;
        let details: Details = { notices: [] };
        try {
          await turn;
          // The binary learns from the outbox what the model has already been told.
          await delivery.acknowledge(ctx);
          const reply = await binary.tool(ctx, tool.name, args, signal, (update) => {
            underWay.resolve();
            details = update.details;
            onUpdate?.(result(update));
          });
          delivery.expect(reply.details.notices);
          return result(reply);
        } catch (error) {
          if (!signal?.aborted) throw error;
          const text = `Cancelled. ${details.name ?? "Any job"} goes on in the background.`;
          return result({ text, details, isError: true });
        } finally {
          underWay.resolve();
        }
      },
    });
  }
}

function result({ text, details, isError }: Reply): AgentToolResult<Details> {
  return { content: [{ type: "text", text }], details, isError };
}
