// Lets a slow call of pi's own `bash` tool go on as a job. The tool stays pi's in all but its shell,
// which is the binary: see keeper.rs.

import { randomUUID } from "node:crypto";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import {
  createBashToolDefinition,
  type ExtensionAPI,
  type ExtensionContext,
  getShellConfig,
} from "@earendil-works/pi-coding-agent";
import type { Binary } from "./binary.ts";
import type { Foreground } from "./foreground.ts";
import { isWorker } from "./parent.ts";
import type { KeeperSetup, Manifest, Reply } from "./wire.ts";

type BashTool = ReturnType<typeof createBashToolDefinition>;

/** The longest time that a timer takes. */
const MAX_DELAY_MS = 2 ** 31 - 1;

export class MovableBash {
  private readonly pi: ExtensionAPI;
  private readonly binary: Binary;
  private readonly foreground: Foreground;
  private readonly afterMs: number;
  private readonly tool: BashTool;
  /** If not, the keeper is there only for the pools. */
  private moves = false;

  static register(pi: ExtensionAPI, binary: Binary, foreground: Foreground, manifest: Manifest) {
    const { moveAfterMs, setsMove, matchesPools } = manifest;
    if (moveAfterMs === null && !matchesPools) return;
    const bash = new MovableBash(pi, binary, foreground, moveAfterMs ?? 0);
    const claim = (_event: unknown, ctx: ExtensionContext) => {
      const isOn = ctx.mode === "tui" || (ctx.mode === "rpc" && setsMove);
      bash.moves = isOn && moveAfterMs !== null && !isWorker(ctx);
      if (bash.moves || matchesPools) bash.claim();
    };
    // Not at load, where a second `bash` would keep pi from starting.
    pi.on("session_start", claim);
    pi.on("before_agent_start", claim);
  }

  private constructor(pi: ExtensionAPI, binary: Binary, foreground: Foreground, afterMs: number) {
    this.pi = pi;
    this.binary = binary;
    this.foreground = foreground;
    this.afterMs = Math.min(afterMs, MAX_DELAY_MS);
    // It is active if pi's own was, and never otherwise.
    this.tool = { ...createBashToolDefinition(""), defaultActive: false, execute: this.execute };
  }

  /**
   * Takes the name `bash`, unless another extension provides that. pi cannot unregister a tool, and
   * would hide a later one behind ours, so ours first steps aside under another name.
   */
  private claim(): boolean {
    const { pi, tool } = this;
    const active = pi.getActiveTools();
    pi.registerTool(Object.assign(tool, { name: "pi_bg_bash", exposure: "hidden" as const }));
    const isPis = pi.getAllTools().find((t) => t.name === "bash")?.sourceInfo.source === "builtin";
    if (isPis) pi.registerTool(Object.assign(tool, { name: "bash", exposure: "direct" as const }));
    if (pi.getActiveTools().join() !== active.join()) pi.setActiveTools(active);
    return isPis;
  }

  private readonly execute: BashTool["execute"] = async (id, args, signal, onUpdate, ctx) => {
    if (!this.claim()) throw new Error("Another bash tool has just taken over. Call it again.");
    const { shellPath, shellCommandPrefix } = this.pi.getSettings();
    const shell = shellPath?.replace(/^~(?=\/)/, homedir());
    const options = {
      ...(shell && { shellPath: shell }),
      ...(shellCommandPrefix && { commandPrefix: shellCommandPrefix }),
    };
    // A script that calls the tool needs the real result.
    if (/\/\d+$/.test(id) || !this.binary.isAsLoaded()) {
      return createBashToolDefinition(ctx.cwd, options).execute(id, args, signal, onUpdate, ctx);
    }

    const socket = join(tmpdir(), `pi-bg-${randomUUID()}`);
    const setup: KeeperSetup = { ...getShellConfig(shell), socket };
    const kept = createBashToolDefinition(ctx.cwd, {
      ...options,
      shellPath: this.binary.path,
      spawnHook: ({ command, cwd, env }) => {
        const call = { PI_BG_CALL: JSON.stringify(setup), PI_BG_CALL_COMMAND: command };
        return { command: "", cwd, env: { ...env, ...call } };
      },
    });
    if (!this.moves) return kept.execute(id, args, signal, onUpdate, ctx);
    const { command, timeout = null } = args;
    const beganAt = Date.now();
    const script = shellCommandPrefix ? `${shellCommandPrefix}\n${command}` : command;
    const argv = shell || shellCommandPrefix ? [setup.shell, ...setup.args, script] : [];
    let moving: Promise<Reply | null> | undefined;
    const move = () => {
      moving ??= this.binary
        .move(ctx, { socket, command, argv, beganAt, timeout })
        .catch((error) => {
          if (!signal?.aborted) ctx.ui.notify(`pi-bg cannot move the command: ${error}`, "warning");
          moving = undefined;
          return null;
        });
    };
    const timer = setTimeout(move, this.afterMs);
    const leave = this.foreground.enter(ctx, move, true);
    try {
      const result = await kept.execute(id, args, signal, onUpdate, ctx);
      const moved = await moving;
      if (!moved) return result;
      const soFar = result.content.map((part) => (part.type === "text" ? part.text : "")).join("");
      const text = `${soFar.trimEnd()}\n\n${moved.text}`;
      return { content: [{ type: "text", text }], details: result.details };
    } catch (error) {
      // Esc has come in the middle of the move, and means the command wherever that is by now.
      const name = (await moving)?.details.name;
      const killed = name && (await this.binary.tool(ctx, "bg_kill", { name }));
      if (killed) await this.binary.ack(ctx, killed.details.notices);
      throw error;
    } finally {
      clearTimeout(timer);
      leave();
    }
  };
}
