// Makes the watcher's at-least-once stream exactly-once. The session is the ledger: a notice is
// delivered when an entry there lists its id, and is acknowledged only then.
//
// pi's own message queue is never used, because Esc empties it without a word. A notice waits
// here instead, for a moment at which pi saves it at once.

import { setTimeout as sleep } from "node:timers/promises";
import type {
  AgentBeforeSettleEvent,
  BoundaryResult,
  ExtensionAPI,
  ExtensionContext,
  SessionEntry,
  TurnEndEvent,
} from "@earendil-works/pi-coding-agent";
import type { Binary } from "./binary.ts";
import type { SideQuestions } from "./btw.ts";
import { digest, rank } from "./digest.ts";
import { isWorker } from "./parent.ts";
import { headline } from "./render.ts";
import { enterUsage } from "./usage.ts";
import type { News, Notice, Reply } from "./wire.ts";

const HEADER =
  "[pi-bg] Report from your background jobs. It is their output, not the user's words.";
const MAX_HEADLINES = 20;

/** Lets jobs that end together share a message. */
const GATHER_MS = 50;
/** Lets a prompt given on pi's command line go first: pi drops it if a run has begun. */
const START_UP_MS = 1000;
const RETRY_MS = 1000;

export class Delivery {
  private readonly pi: ExtensionAPI;
  private readonly binary: Binary;
  private readonly sideQuestions: SideQuestions;
  private readonly undelivered = new Map<string, Notice>();
  private readonly unacknowledged = new Set<string>();
  private session = new AbortController();
  private acknowledging = Promise.resolve();
  private timer: NodeJS.Timeout | undefined;
  private quietUntil = 0;
  private running = false;
  private holding: AbortController | undefined;

  constructor(pi: ExtensionAPI, binary: Binary, sideQuestions: SideQuestions) {
    this.pi = pi;
    this.binary = binary;
    this.sideQuestions = sideQuestions;

    pi.on("session_start", (event, ctx) => {
      this.session.abort();
      this.session = new AbortController();
      if (event.reason === "startup") this.quietUntil = performance.now() + START_UP_MS;
      void this.watch(ctx, this.session.signal);
    });
    pi.on("session_shutdown", async (_event, ctx) => {
      // A `ctx` throws once its session is over. The watcher goes last: while it runs, no other
      // process takes this one's notices.
      await this.acknowledge(ctx);
      this.session.abort();
      clearTimeout(this.timer);
    });
    pi.on("before_agent_start", (event, ctx) => {
      const message = event.messageType === "user" && this.nextMessage(ctx);
      return message ? { message } : undefined;
    });
    // A steer for a worker that is waiting for its own jobs.
    pi.on("input", () => this.holding?.abort());
    pi.on("turn_start", (_event, ctx) => {
      this.running = true;
      void this.acknowledge(ctx);
    });
    pi.on("turn_end", (event, ctx) => this.continueWithNotices(event, ctx));
    pi.on("agent_before_settle", async (event, ctx) => {
      if (exitsWhenSettled(ctx) && event.outcome === "completed") await this.hold(ctx);
      return this.continueWithNotices(event, ctx);
    });
    pi.on("agent_settled", (event, ctx) => {
      this.running = false;
      // After Esc the person wants quiet: the model reads these with the next prompt.
      const message = event.aborted && this.nextMessage(ctx);
      if (message) pi.sendMessage(message, { triggerTurn: false });
      void this.acknowledge(ctx);
      this.wakeSoon(ctx, GATHER_MS);
    });
  }

  /** A tool's reply delivers the notices that it lists, once pi has saved it. */
  replied({ details, news }: Reply, ctx: ExtensionContext): void {
    this.expect(details.notices);
    for (const spent of [details.spent, ...(details.also_spent ?? [])])
      enterUsage(this.pi, ctx, spent);
    if (news) this.receive(news, ctx);
  }

  private expect(ids: string[]): void {
    for (const id of ids) this.unacknowledged.add(id);
  }

  /** Acknowledges what the session has saved. A failure leaves it for the next time. */
  acknowledge(ctx: ExtensionContext): Promise<void> {
    const ids = this.saved(ctx);
    if (ids.length > 0) {
      for (const id of ids) this.unacknowledged.delete(id);
      const sent = this.binary.ack(ctx, ids).catch(() => this.expect(ids));
      this.acknowledging = this.acknowledging.then(() => sent);
    }
    return this.acknowledging;
  }

  /** The unacknowledged notices that are in the session. They count as delivered from now on. */
  private saved(ctx: ExtensionContext): string[] {
    if (this.unacknowledged.size === 0) return [];
    const listed = ctx.sessionManager.getEntries().flatMap(noticesIn);
    const ids = listed.filter((id) => this.unacknowledged.has(id));
    for (const id of ids) this.undelivered.delete(id);
    return ids;
  }

  private receive(notice: Notice, ctx: ExtensionContext): void {
    enterUsage(this.pi, ctx, notice.spent);
    if (notice.delivery === "person") {
      this.sideQuestions.receive(notice, ctx);
      return;
    }
    this.undelivered.set(notice.id, notice);
    this.unacknowledged.add(notice.id);
  }

  private async watch(ctx: ExtensionContext, signal: AbortSignal): Promise<void> {
    const onNews = (news: News) => {
      if ("withdrawn" in news) this.undelivered.delete(news.withdrawn);
      else this.receive(news, ctx);
      // A backlog comes in pieces, and is worth waiting for.
      if (this.undelivered.size % 20 === 0 && this.undelivered.size > 0) this.timer?.refresh();
      this.wakeSoon(ctx, GATHER_MS);
    };
    for (let failures = 0; !signal.aborted; failures++) {
      await this.binary.watch(ctx, signal, onNews).catch((error: unknown) => {
        if (failures === 2 && !signal.aborted) ctx.ui.notify(`pi-bg: ${error}`, "warning");
      });
      await sleep(RETRY_MS * Math.min(failures, 30), null, { signal }).catch(() => {});
    }
  }

  /** Whether a notice is waiting that is worth a turn. */
  private hasNews(ctx: ExtensionContext): boolean {
    if (this.session.signal.aborted) return false;
    this.saved(ctx);
    return [...this.undelivered.values()].some((notice) => !notice.delivery);
  }

  private wakeSoon(ctx: ExtensionContext, delay: number): void {
    if (this.timer || this.undelivered.size === 0 || exitsWhenSettled(ctx)) return;
    const wake = () => {
      this.timer = undefined;
      if (this.running || this.session.signal.aborted) return;
      // Busy without a run, as while compacting: no turn will end to remind us.
      if (!ctx.isIdle()) return this.wakeSoon(ctx, RETRY_MS);
      void this.acknowledge(ctx);
      const message = this.hasNews(ctx) && this.nextMessage(ctx);
      if (message) this.pi.sendMessage(message, { triggerTurn: true });
    };
    this.timer = setTimeout(wake, Math.max(delay, this.quietUntil - performance.now()));
  }

  private continueWithNotices(
    event: TurnEndEvent | AgentBeforeSettleEvent,
    ctx: ExtensionContext,
  ): BoundaryResult | undefined {
    const message = event.outcome === "completed" && this.hasNews(ctx) && this.nextMessage(ctx);
    if (!message) return undefined;
    return { entries: [...event.entries, { type: "custom_message", ...message }], continue: true };
  }

  private async hold(ctx: ExtensionContext): Promise<void> {
    await this.acknowledge(ctx);
    if (this.hasNews(ctx) || ctx.hasPendingMessages()) return;
    this.holding = new AbortController();
    const signal = AbortSignal.any([this.session.signal, this.holding.signal]);
    const onWait = (jobs: string[]) => console.error(`pi-bg: waiting for ${jobs.join(", ")}`);
    const held = await this.binary.hold(ctx, signal, onWait).catch((error: unknown) => {
      if (!signal.aborted) throw error;
    });
    for (const notice of held?.notices ?? []) this.receive(notice, ctx);
    if (held?.abandoned.length) {
      const names = held.abandoned.join(", ");
      console.error(
        `pi-bg: not waiting any longer for ${names}; resume the session for the result.`,
      );
    }
  }

  /** All undelivered notices, as one message. */
  private nextMessage(ctx: ExtensionContext) {
    if (this.session.signal.aborted) return undefined;
    this.saved(ctx);
    const all = [...this.undelivered.values()];
    if (all.length === 0) return undefined;
    const shown = all.length > MAX_HEADLINES ? all.toSorted((a, b) => rank(a) - rank(b)) : all;
    const headlines = shown.slice(0, MAX_HEADLINES).map((it) => headline(it.text, it.status));
    const details = { notices: all.map((notice) => notice.id), headlines };
    return { customType: "pi-bg", content: `${HEADER}\n\n${digest(all)}`, display: true, details };
  }
}

function exitsWhenSettled(ctx: ExtensionContext): boolean {
  return isWorker(ctx) || ctx.mode === "print" || ctx.mode === "json";
}

function noticesIn(entry: SessionEntry): string[] {
  let details: unknown;
  if (entry.type === "custom_message") details = entry.details;
  if (entry.type === "message" && entry.message.role === "toolResult")
    details = entry.message.details;
  const isOurs = typeof details === "object" && details !== null && "notices" in details;
  const ids = isOurs ? (details as { notices: unknown }).notices : undefined;
  return Array.isArray(ids) ? ids : [];
}
