// Stands in for pi's own `bash` tool, for two reasons. A slow call can then go on as a job: the tool
// stays pi's in all but its shell, which is the binary (see keeper.rs). And a job's command can be
// rehearsed: it goes through every extension's handlers, and stops just short of running.

import { randomUUID } from "node:crypto";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import {
  type AgentToolResult,
  createBashToolDefinition,
  type ExtensionAPI,
  type ExtensionContext,
  type ExtensionToolContext,
  getShellConfig,
} from "@earendil-works/pi-coding-agent";
import type { Binary } from "./binary.ts";
import type { Foreground } from "./foreground.ts";
import { isWorker } from "./parent.ts";
import type { Allowed, KeeperSetup, Manifest, Reply } from "./wire.ts";

type BashTool = ReturnType<typeof createBashToolDefinition>;

/** The longest time that a timer takes. */
const MAX_DELAY_MS = 2 ** 31 - 1;

export class Bash {
  private readonly pi: ExtensionAPI;
  private readonly binary: Binary;
  private readonly foreground: Foreground;
  private readonly afterMs: number;
  private readonly matchesPools: boolean;
  private readonly tool: BashTool;
  private moves = false;
  /** By the id of the call that rehearses: what takes the command that reaches the tool. */
  private readonly rehearsals = new Map<string, (command: string) => void>();

  constructor(pi: ExtensionAPI, binary: Binary, foreground: Foreground, manifest: Manifest) {
    const { moveAfterMs, setsMove, matchesPools } = manifest;
    this.pi = pi;
    this.binary = binary;
    this.foreground = foreground;
    this.afterMs = Math.min(moveAfterMs ?? 0, MAX_DELAY_MS);
    this.matchesPools = matchesPools;
    // It is active if pi's own was, and never otherwise.
    this.tool = { ...createBashToolDefinition(""), defaultActive: false, execute: this.execute };
    const claim = (_event: unknown, ctx: ExtensionContext) => {
      const isOn = ctx.mode === "tui" || (ctx.mode === "rpc" && setsMove);
      this.moves = isOn && moveAfterMs !== null && !isWorker(ctx);
      if (this.moves || matchesPools || this.hasClaimed()) this.claim();
    };
    // Not at load, where a second `bash` would keep pi from starting.
    pi.on("session_start", claim);
    pi.on("before_agent_start", claim);
  }

  /** How `bash` would run the command, if the model had called that. Throws if it would not. */
  async rehearse(callId: string, command: string, ctx: ExtensionToolContext): Promise<Allowed> {
    if (!ctx.tools.some((tool) => tool.name === "bash")) {
      throw new Error("The bash tool is turned off, so pi-bg runs no commands either.");
    }
    if (!this.claim()) {
      const owner = this.pi.getAllTools().find((tool) => tool.name === "bash")?.sourceInfo.path;
      throw new Error(
        `The extension ${owner} provides bash, and may confine it. ` +
          "A job would run outside of that, so run the command with the bash tool.",
      );
    }
    let reached: string | undefined;
    this.rehearsals.set(callId, (changed) => {
      reached = changed;
    });
    const { isError, result } = await ctx
      .executeTool("bash", { command })
      .finally(() => this.rehearsals.delete(callId));
    if (isError || reached === undefined) throw new Error(textOf(result));
    const { shellPath, commandPrefix } = this.options();
    const { shell, args } = getShellConfig(shellPath);
    return {
      command: reached,
      ...(commandPrefix && { prefix: commandPrefix }),
      ...(shellPath && { shell: [shell, ...args] }),
    };
  }

  /** pi's settings for its shell. */
  private options(): { shellPath?: string; commandPrefix?: string } {
    const { shellPath, shellCommandPrefix } = this.pi.getSettings();
    return {
      ...(shellPath && { shellPath: shellPath.replace(/^~(?=\/)/, homedir()) }),
      ...(shellCommandPrefix && { commandPrefix: shellCommandPrefix }),
    };
  }

  private hasClaimed(): boolean {
    return this.tool.exposure === "direct";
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
    const [, callerId] = /^(.*)\/\d+$/.exec(id) ?? [];
    const rehearsal = callerId && this.rehearsals.get(callerId);
    if (rehearsal) {
      rehearsal(args.command);
      return { content: [{ type: "text", text: "It runs as a pi-bg job." }], details: undefined };
    }
    if (!this.claim()) throw new Error("Another bash tool has just taken over. Call it again.");
    const options = this.options();
    const { shellPath: shell, commandPrefix } = options;
    const needsKeeper = this.moves || this.matchesPools;
    // A script that calls the tool needs the real result.
    if (callerId || !needsKeeper || !this.binary.isAsLoaded()) {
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
    const script = commandPrefix ? `${commandPrefix}\n${command}` : command;
    const argv = shell || commandPrefix ? [setup.shell, ...setup.args, script] : [];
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
      const text = `${textOf(result).trimEnd()}\n\n${moved.text}`;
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

function textOf({ content }: AgentToolResult<unknown>): string {
  return content.map((part) => (part.type === "text" ? part.text : "")).join("");
}
