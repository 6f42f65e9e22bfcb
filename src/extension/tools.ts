// Offers the binary's tools to pi's model.

import type { AgentToolResult, ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Binary } from "./binary.ts";
import type { Delivery } from "./delivery.ts";
import { toolRenderers } from "./render.ts";
import type { Details, Reply, ToolSpec } from "./wire.ts";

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
      ...toolRenderers(tool.name),
      label: tool.name,
      // A call from a script is not saved in the session, so it could not deliver a result.
      exposure: "model-only",
      prepareArguments: (args) => withLists(tool, args),
      async execute(_id, args, signal, onUpdate, ctx) {
        const [turn, underWay] = [earlier, Promise.withResolvers<void>()];
        earlier = underWay.promise;
        let last: Reply | undefined;
        try {
          await turn;
          // The binary learns from the outbox what the model has already been told.
          await delivery.acknowledge(ctx);
          const reply = await binary.tool(ctx, tool.name, args, signal, (update) => {
            underWay.resolve();
            last = update;
            onUpdate?.(result(update));
          });
          delivery.replied(reply, ctx);
          return result(reply);
        } catch (error) {
          if (!signal?.aborted) throw error;
          const text = last?.ifCancelled ?? "Cancelled. bg_list shows whether a job was started.";
          return result({ text, details: last?.details ?? { notices: [] }, isError: true });
        } finally {
          underWay.resolve();
        }
      },
    });
  }
}

/** Where a list is asked for, models often give its one item, or its JSON as text. */
function withLists(tool: ToolSpec, args: unknown): Record<string, unknown> {
  const listed = ([key, value]: [string, unknown]) => {
    const wantsList = tool.parameters.properties[key]?.type === "array";
    return [key, wantsList && typeof value === "string" ? asList(value) : value];
  };
  return Object.fromEntries(Object.entries(args ?? {}).map(listed));
}

function asList(text: string): unknown[] {
  try {
    const parsed: unknown = JSON.parse(text);
    return Array.isArray(parsed) ? parsed : [text];
  } catch {
    return [text];
  }
}

function result({ text, details, isError }: Reply): AgentToolResult<Details> {
  return { content: [{ type: "text", text }], details, isError };
}
