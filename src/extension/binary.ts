// Calls to the pi-bg binary, and the shapes of what it answers.

import { spawn } from "node:child_process";
import { statSync } from "node:fs";
import type { Readable } from "node:stream";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { environment, HOST } from "./parent.ts";
import type {
  BtwReply,
  BtwRequest,
  Frame,
  Held,
  MoveRequest,
  News,
  Reply,
  Request,
  UndoReply,
  UndoRequest,
  Usage,
} from "./wire.ts";

interface Options<Line> {
  input?: Request;
  /** Follows the input, for as long as the call lasts. */
  more?: Readable | undefined;
  signal?: AbortSignal | undefined;
  onLine?: (line: Line) => void;
}

/** What goes back and forth between a request and its reply. */
interface Talk<Update> {
  signal?: AbortSignal | undefined;
  onProgress?: (update: Update) => void;
  /** The binary waits for the answer about this command, on `more`. */
  onAsk?: (command: string) => void;
  more?: Readable;
}

export class Binary {
  readonly path: string;
  private readonly stamp: string;
  private readonly loaded: number | undefined;

  constructor(path: string, stamp: string) {
    this.path = path;
    this.stamp = stamp;
    this.loaded = this.changedAt();
  }

  /** Whether it has been neither replaced nor removed since it answered the loader. */
  isAsLoaded(): boolean {
    return this.loaded !== undefined && this.changedAt() === this.loaded;
  }

  private changedAt(): number | undefined {
    return statSync(this.path, { throwIfNoEntry: false })?.ctimeMs;
  }

  move(ctx: ExtensionContext, call: MoveRequest): Promise<Reply | null> {
    return this.request(ctx, { type: "move", ...call });
  }

  tool(ctx: ExtensionContext, name: string, args: unknown, talk?: Talk<Reply>): Promise<Reply> {
    const gated = talk?.onAsk !== undefined;
    return this.request(ctx, { type: "tool", stamp: this.stamp, name, args, gated }, talk);
  }

  hold(
    ctx: ExtensionContext,
    signal: AbortSignal,
    onWait: (jobs: string[]) => void,
  ): Promise<Held> {
    return this.request(ctx, { type: "hold" }, { signal, onProgress: onWait });
  }

  interrupted(ctx: ExtensionContext, signal: AbortSignal): Promise<number> {
    return this.request(ctx, { type: "interrupted" }, { signal });
  }

  guidance(ctx: ExtensionContext, leads: boolean | undefined): Promise<string> {
    return this.request(ctx, { type: "guidance", leads });
  }

  cost(ctx: ExtensionContext, own: Usage): Promise<string> {
    return this.request(ctx, { type: "cost", own });
  }

  undo<T extends UndoReply>(
    ctx: ExtensionContext,
    request: UndoRequest,
    signal?: AbortSignal,
  ): Promise<T> {
    return this.request(ctx, { type: "undo", ...request }, { signal });
  }

  btw<T extends BtwReply>(ctx: ExtensionContext, request: BtwRequest): Promise<T> {
    return this.request(ctx, { type: "btw", ...request });
  }

  panel(
    ctx: ExtensionContext,
    orders: Readable,
    signal: AbortSignal,
    onFrame: (frame: Frame) => void,
  ): Promise<void> {
    const onLine = (line: { progress: Frame }) => onFrame(line.progress);
    const input: Request = { type: "panel" };
    return this.run(ctx, ["__extension"], { input, more: orders, signal, onLine });
  }

  watch(ctx: ExtensionContext, signal: AbortSignal, onLine: (news: News) => void): Promise<void> {
    return this.run(ctx, ["watch", "--withdrawals", "--host", HOST], { signal, onLine });
  }

  async ack(ctx: ExtensionContext, ids: string[]): Promise<void> {
    // A command line has a limit.
    const batches = Array.from({ length: Math.ceil(ids.length / 2000) }, (_, at) => at * 2000);
    await Promise.all(batches.map((at) => this.run(ctx, ["ack", ...ids.slice(at, at + 2000)], {})));
  }

  private async request<T, Update>(
    ctx: ExtensionContext,
    input: Request,
    { signal, onProgress, onAsk, more }: Talk<Update> = {},
  ): Promise<T> {
    let reply: T | undefined;
    const onLine = (line: { progress?: Update; ask?: string; reply?: T }) => {
      if (line.progress) onProgress?.(line.progress);
      if (line.ask !== undefined) onAsk?.(line.ask);
      reply = line.reply;
    };
    await this.run(ctx, ["__extension"], { input, more, signal, onLine });
    if (reply === undefined) throw new Error("pi-bg gave no reply");
    return reply;
  }

  private run<Line>(ctx: ExtensionContext, args: string[], options: Options<Line>): Promise<void> {
    const { input, more, signal, onLine } = options;
    const child = spawn(this.path, args, { cwd: ctx.cwd, env: environment(ctx), signal });
    let unfinished = "";
    let errors = "";
    // Not `readline`, which also splits at characters that JSON strings may contain.
    child.stdout.setEncoding("utf8").on("data", (chunk: string) => {
      const lines = (unfinished + chunk).split("\n");
      unfinished = lines.pop() ?? "";
      if (!signal?.aborted) for (const line of lines) onLine?.(JSON.parse(line));
    });
    child.stderr.setEncoding("utf8").on("data", (chunk: string) => {
      errors += chunk;
    });
    // If the child is gone before it has read its input, its exit says why.
    child.stdin.on("error", () => {});
    if (input) child.stdin.write(JSON.stringify(input));
    if (more) more.pipe(child.stdin);
    else child.stdin.end();
    return new Promise((resolve, reject) => {
      child.on("error", reject).on("close", (code, killedBy) => {
        if (code === 0) resolve();
        else reject(new Error(errors.trim() || `pi-bg ended with ${code ?? killedBy}`));
      });
    });
  }
}
