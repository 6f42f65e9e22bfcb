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

/** pi-subagents has a `bg_wait` too. Ours then goes by the second name, which the binary knows. */
export const WAIT = "bg_wait";
const OTHER_WAIT = "bg_wait_job";

/** `shownAs` is the name that the model gets, if that is not the tool's own. */
export type Offer = ToolSpec & { shownAs?: string };

/** Returns the function that gives the model a tool. */
export function toolRegistrar(
  pi: ExtensionAPI,
  binary: Binary,
  delivery: Delivery,
  foreground: Foreground,
  bash: Bash,
): (offer: Offer) => void {
  // pi runs one message's calls in parallel, but a later call may name an earlier one's job. So
  // each waits for the first word of the one before.
  let earlier = Promise.resolve();
  return ({ shownAs, ...tool }) => {
    const name = shownAs ?? tool.name;
    pi.registerTool({
      ...tool,
      ...toolRenderers(name),
      name,
      label: name,
      ...(tool.name === "bg_bash" && { promptSnippet: SNIPPET }),
      // A call from a script is not saved in the session, so it could not deliver a result.
      exposure: "model-only",
      prepareArguments: (args) => prepared(tool, args),
      async execute(id, args, signal, onUpdate, ctx) {
        const turn = earlier;
        const underWay = Promise.withResolvers<void>();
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
  };
}

/** Waits until the other extensions have loaded, since a clash before that keeps pi from starting. */
export function offerFreeNames(
  pi: ExtensionAPI,
  tools: ToolSpec[],
  offer: (tool: Offer) => void,
): void {
  let waiting = tools;
  pi.on("session_start", (_event, ctx) => {
    const names = pi.getAllTools().map(({ name }) => name);
    const taken: string[] = [];
    for (const tool of waiting) {
      if (!names.includes(tool.name)) offer(tool);
      else if (tool.name === WAIT) offerOtherWait(pi, tool, offer);
      else taken.push(tool.name);
    }
    waiting = [];
    const text = `Another extension has ${taken.join(", ")}, so the model does not get pi-bg's.`;
    if (taken.length > 0) ctx.ui.notify(`${text} \`pi config\` disables an extension.`, "warning");
  });
}

function offerOtherWait(pi: ExtensionAPI, tool: ToolSpec, offer: (tool: Offer) => void): void {
  const description = `${tool.description} For pi-bg's jobs, which ${WAIT} does not know.`;
  offer({ ...tool, description, shownAs: OTHER_WAIT });
  pi.on("tool_call", ({ toolName, input }) => {
    const namesOurJob = Object.values(input).some((value) => /^pi-bg-/.test(String(value)));
    if (toolName !== WAIT || !namesOurJob) return undefined;
    return { block: true, reason: `That is a job of pi-bg's. Call ${OTHER_WAIT} for it.` };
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
