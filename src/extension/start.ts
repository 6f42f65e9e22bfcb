// Wires the parts to pi.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Bash } from "./bash.ts";
import { Binary } from "./binary.ts";
import { SideQuestions } from "./btw.ts";
import { registerCommands } from "./commands.ts";
import { Delivery } from "./delivery.ts";
import { Foreground } from "./foreground.ts";
import { registerGuidance } from "./guidance.ts";
import { showPanel } from "./panel.ts";
import { introduce } from "./parent.ts";
import { renderNotices } from "./render.ts";
import { offerFreeNames, toolRegistrar, WAIT } from "./tools.ts";
import { registerUndo } from "./undo.ts";
import type { Manifest, ToolSpec } from "./wire.ts";

/** Lets pi draw its first screen before the panel starts. */
const PANEL_DELAY_MS = 100;

const ROLL_CALL = "pi-bg:roll-call";

/** `mayClash` says that nobody has checked whether another extension has our tools' names. */
export function start(pi: ExtensionAPI, path: string, loaded: string, mayClash = false): void {
  if (!isFirstCopy(pi)) return;
  const { reply: manifest }: { reply: Manifest } = JSON.parse(loaded);
  const binary = new Binary(path, manifest.stamp);
  // Again before each tool, since the model's tools can change at any time.
  pi.on("tool_execution_start", (_event, ctx) => introduce(pi, ctx));
  pi.on("session_start", (_event, ctx) => {
    introduce(pi, ctx);
    if (manifest.problem) ctx.ui.notify(`pi-bg cannot start jobs: ${manifest.problem}.`, "warning");
  });
  const delivery = new Delivery(pi, binary, new SideQuestions(pi, binary));
  const foreground = new Foreground(pi);
  const bash = new Bash(pi, binary, foreground, manifest);
  const offer = toolRegistrar(pi, binary, delivery, foreground, bash);
  const isContested = (tool: ToolSpec) => mayClash || tool.name === WAIT;
  for (const tool of manifest.tools) if (!isContested(tool)) offer(tool);
  offerFreeNames(pi, manifest.tools.filter(isContested), offer);
  // The npm package declares the skill itself.
  const hasSkill = () => pi.getCommands().some(({ name }) => name === "skill:pi-bg");
  pi.on("resources_discover", () => ({ skillPaths: hasSkill() ? [] : [manifest.skill] }));
  registerCommands(pi, binary);
  registerGuidance(pi, binary);
  pi.registerMessageRenderer("pi-bg", renderNotices);
  registerPanel(pi, binary);
  if (manifest.undo) registerUndo(pi, binary, manifest.undo);
}

/** There may be the npm package and what `pi-bg install` has placed. Both would keep pi from starting. */
function isFirstCopy(pi: ExtensionAPI): boolean {
  const earlier: string[] = [];
  pi.events.emit(ROLL_CALL, earlier);
  pi.events.on(ROLL_CALL, (answers) => Array.isArray(answers) && answers.push("here"));
  return earlier.length === 0;
}

/** Only the interactive pi has a panel. */
function registerPanel(pi: ExtensionAPI, binary: Binary): void {
  let session = new AbortController();
  pi.on("session_shutdown", () => session.abort());
  pi.on("session_start", (_event, ctx) => {
    session.abort();
    session = new AbortController();
    const { signal } = session;
    const show = async () => {
      if (signal.aborted) return;
      showPanel(ctx, binary, signal);
      const count = await binary.interrupted(ctx, signal).catch(() => 0);
      const text = `${count} background ${count === 1 ? "job was" : "jobs were"} interrupted.`;
      if (count > 0 && !signal.aborted) ctx.ui.notify(`${text} Run \`pi-bg recover\`.`, "warning");
    };
    const warn = (error: unknown) => {
      if (!signal.aborted) ctx.ui.notify(`pi-bg has no panel (${error}). Try /reload.`, "warning");
    };
    if (ctx.mode === "tui") setTimeout(() => show().catch(warn), PANEL_DELAY_MS);
  });
}
