// Offers the binary's tools to pi's model.

import { PassThrough } from "node:stream";
import type { AgentToolResult, ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Bash } from "./bash.ts";
import type { Binary } from "./binary.ts";
import type { Delivery } from "./delivery.ts";
import type { Foreground } from "./foreground.ts";
import { Gate } from "./gate.ts";
import { toolRenderers } from "./render.ts";
import type { Details, Reply, ToolOrder, ToolSpec } from "./wire.ts";

const SNIPPET = "Run a slow command or a server in the background";

export function registerTools(
  pi: ExtensionAPI,
  binary: Binary,
  delivery: Delivery,
  foreground: Foreground,
  bash: Bash,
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
      ...(tool.name === "bg_bash" && { promptSnippet: SNIPPET }),
      // A call from a script is not saved in the session, so it could not deliver a result.
      exposure: "model-only",
      prepareArguments: (args) => prepared(tool, args),
      async execute(id, args, signal, onUpdate, ctx) {
        const [turn, underWay] = [earlier, Promise.withResolvers<void>()];
        earlier = underWay.promise;
        let last: Reply | undefined;
        const orders = new PassThrough();
        const order = (order: ToolOrder) => orders.write(`${JSON.stringify(order)}\n`);
        const gate = new Gate(bash, id, ctx);
        let leave: (() => void) | undefined;
        try {
          await turn;
          // The binary learns from the outbox what the model has already been told.
          await delivery.acknowledge(ctx);
          const onProgress = (update: Reply) => {
            underWay.resolve();
            last = update;
            // The model has chosen `task` because it cannot go on without the answer.
            const yields = ctx.mode === "tui" && tool.name !== "task";
            leave ??= foreground.enter(ctx, () => order("free"), yields);
            onUpdate?.(result(update));
          };
          const onAsk = (command: string) => void gate.answer(command).then(order);
          const talk = { signal, onProgress, onAsk, more: orders };
          const reply = await binary.tool(ctx, tool.name, args, talk);
          delivery.replied(reply, ctx);
          return result(reply);
        } catch (error) {
          if (!signal?.aborted) throw error;
          const text = last?.ifCancelled ?? "Cancelled. bg_list shows whether a job was started.";
          return result({ text, details: last?.details ?? { notices: [] }, isError: true });
        } finally {
          underWay.resolve();
          leave?.();
        }
      },
    });
  }
}

/** Waits until the other extensions have loaded, since a clash before that keeps pi from starting. */
export function offerFreeNames(
  pi: ExtensionAPI,
  tools: ToolSpec[],
  offer: (tools: ToolSpec[]) => void,
): void {
  let waiting = tools;
  pi.on("session_start", (_event, ctx) => {
    const names = pi.getAllTools().map(({ name }) => name);
    const taken = waiting.map(({ name }) => name).filter((name) => names.includes(name));
    offer(waiting.filter(({ name }) => !taken.includes(name)));
    waiting = [];
    const text = `Another extension has ${taken.join(", ")}, so the model does not get pi-bg's.`;
    if (taken.length > 0) ctx.ui.notify(`${text} \`pi config\` disables an extension.`, "warning");
  });
}

/** pi would refuse a null, and a list or an object that a model has given as text. */
function prepared(tool: ToolSpec, args: unknown): Record<string, unknown> {
  const given = Object.entries(args ?? {}).filter(([, value]) => value !== null);
  const shaped = ([key, value]: [string, unknown]) => {
    const type = tool.parameters.properties[key]?.type;
    if (typeof value !== "string" || (type !== "array" && type !== "object")) return [key, value];
    const parsed = asJson(value || "{}");
    return [key, type === "object" || Array.isArray(parsed) ? parsed : [value]];
  };
  return Object.fromEntries(given.map(shaped));
}

function asJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function result({ text, details, isError }: Reply): AgentToolResult<Details> {
  return { content: [{ type: "text", text }], details, isError };
}
