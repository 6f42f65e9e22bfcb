// `/undo`: has the binary capture each file-tool call, and rewinds the conversation.

import { statSync } from "node:fs";
import {
  type ExtensionAPI,
  type ExtensionCommandContext,
  type ExtensionContext,
  parseSkillBlock,
} from "@earendil-works/pi-coding-agent";
import type { Binary } from "./binary.ts";
import { isWorker } from "./parent.ts";
import type { Capture, FileToolCall, Report, Rewind, UndoRequest, UndoSetup } from "./wire.ts";

interface OpenCall extends FileToolCall {
  paths: string[];
  /** How its files were when a dialog opened. */
  stamps?: string;
  disturbed?: boolean;
}

/** The most that one capture may hold up a tool. */
const CAPTURE_MS = 10_000;

export function registerUndo(pi: ExtensionAPI, binary: Binary, setup: UndoSetup): void {
  captureCalls(pi, binary, setup);

  let undoing = Promise.resolve();
  // A job's notice must not start a turn among half-restored files.
  pi.on("before_agent_start", () => undoing);
  pi.registerCommand("undo", {
    description: "Take back the last turn: its files and its conversation",
    handler: async (_args, ctx) => {
      if (!ctx.hasUI || isWorker(ctx)) {
        console.error(
          "pi-bg: /undo needs pi's interface. Open this session in pi and type it there.",
        );
      } else if (!ctx.isIdle()) {
        ctx.ui.notify("pi is still working. Press Esc, then type /undo again.", "warning");
      } else {
        const undone = undoing.then(() => undo(pi, binary, ctx));
        undoing = undone.catch(() => {});
        await undone;
      }
    },
  });
}

async function undo(pi: ExtensionAPI, binary: Binary, ctx: ExtensionCommandContext): Promise<void> {
  const leaf = ctx.sessionManager.getLeafId();
  const branch = wellFormed(ctx.sessionManager.getBranch());
  const rewind = await binary.undo<Rewind | null>(ctx, { step: "find", branch });
  if (!rewind) return ctx.ui.notify("Nothing to undo.", "info");

  // The conversation goes first, since another extension may forbid that. pi saves the move only
  // with the next entry, so a crash among the files leaves the turn there to be undone again.
  const draft = ctx.ui.getEditorText();
  const { cancelled } = await ctx.navigateTree(rewind.entry, { summarize: false });
  if (cancelled) return ctx.ui.notify("An extension cancelled /undo. Nothing changed.", "warning");
  ctx.ui.setEditorText([asTyped(rewind.typed), draft].filter(Boolean).join("\n\n"));
  const report = await binary
    .undo<Report>(ctx, { step: "restore", cwd: ctx.cwd, branch })
    .catch((error: unknown) => ({
      text: "Took back the conversation.",
      warning: `Cannot restore the files (${error}). Return with /tree, then type /undo again.`,
    }));
  for (const result of rewind.results) pi.sendMessage(result, { triggerTurn: false });
  pi.appendEntry("pi-bg-undo", { from: leaf });
  ctx.ui.notify(report.text, "info");
  if (report.warning) ctx.ui.notify(report.warning, "warning");
}

function captureCalls(pi: ExtensionAPI, binary: Binary, setup: UndoSetup): void {
  const open = new Map<string, OpenCall>();
  // One at a time, so that the session has them in the order in which the files were read.
  let captured = Promise.resolve<string[]>([]);
  const capture = (ctx: ExtensionContext, call: FileToolCall) => {
    const take = async () => {
      const request: UndoRequest = { step: "capture", cwd: ctx.cwd, call: wellFormed(call) };
      const signal = AbortSignal.timeout(CAPTURE_MS);
      const seen = await binary.undo<Capture>(ctx, request, signal);
      pi.appendEntry(setup.entry, seen);
      return seen.files.map((file) => file.path);
    };
    // An error here would block the tool. `/undo` notices the gap, and reports it.
    captured = captured.then(take).catch(() => []);
    return captured;
  };

  pi.on("tool_call", async ({ toolCallId: id, toolName: tool, input }, ctx) => {
    if (!setup.tools.includes(tool) || isWorker(ctx)) return;
    const paths = await capture(ctx, { id, tool, input, moment: "before" });
    open.set(id, { id, tool, input, moment: "blocked", paths });
  });
  // Only a call that ran has a result.
  pi.on("tool_result", ({ toolCallId, isError }) => {
    const call = open.get(toolCallId);
    if (call) call.moment = isError ? "failed" : "done";
  });
  // After every extension's `tool_result`, so that a formatter's work there counts as the agent's.
  pi.on("tool_execution_end", async ({ toolCallId }, ctx) => {
    const call = open.get(toolCallId);
    open.delete(toolCallId);
    if (call?.disturbed && call.moment !== "blocked") call.moment = "disturbed";
    if (call) await capture(ctx, call);
  });

  // A person may edit a file while another extension asks about the call. The tool goes on without
  // waiting for these handlers, so they cannot wait for the binary.
  pi.on("ui_prompt_start", () => {
    for (const call of open.values()) call.stamps = stamps(call.paths);
  });
  pi.on("ui_prompt_end", () => {
    for (const call of open.values()) {
      if (call.stamps && call.stamps !== stamps(call.paths)) call.disturbed = true;
    }
  });
}

function stamps(paths: string[]): string {
  const stamp = (path: string) => {
    try {
      return statSync(path, { bigint: true }).ctimeNs;
    } catch {
      return "none";
    }
  };
  return paths.map(stamp).join();
}

/** Text that was cut inside a character is valid JSON to JavaScript, but not to Rust. */
export function wellFormed<T>(data: T): T {
  const fix = (_key: string, value: unknown) =>
    typeof value === "string" ? value.toWellFormed() : value;
  return JSON.parse(JSON.stringify(data, fix));
}

/** pi saves `/skill:name` as the skill's whole text. */
function asTyped(prompt: string): string {
  const skill = parseSkillBlock(prompt);
  return skill ? `/skill:${skill.name} ${skill.userMessage ?? ""}`.trim() : prompt;
}
