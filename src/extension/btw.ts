// `/btw`. Questions and replies are custom entries of the session, which pi saves and shows, but
// never sends to its model.

import { existsSync } from "node:fs";
import {
  type ExtensionAPI,
  type ExtensionContext,
  getMarkdownTheme,
  type Theme,
} from "@earendil-works/pi-coding-agent";
import { Markdown, type TUI, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import type { Binary } from "./binary.ts";
import { Pager, WHOLE_SCREEN } from "./pager.ts";
import { isWorker } from "./parent.ts";
import { brief, expandable, fit, folded } from "./render.ts";
import { wellFormed } from "./undo.ts";
import type { BtwRequest, Exchange, Notice } from "./wire.ts";

const ENTRY = "pi-bg-btw";
const UNANSWERED = "No reply yet.";

export class SideQuestions {
  private readonly pi: ExtensionAPI;
  private readonly binary: Binary;
  /** Notices whose replies are in the session, and that wait until pi has written that. */
  private unacknowledged: string[] = [];
  private session = new AbortController();
  private last = Promise.resolve();

  constructor(pi: ExtensionAPI, binary: Binary) {
    this.pi = pi;
    this.binary = binary;

    pi.on("session_start", () => {
      this.session = new AbortController();
      this.unacknowledged = [];
    });
    pi.on("session_shutdown", async () => {
      await this.last;
      this.session.abort();
    });
    pi.on("turn_end", (_event, ctx) => {
      if (this.unacknowledged.length > 0) void this.inTurn(ctx, () => this.acknowledge(ctx));
    });
    pi.registerEntryRenderer<Exchange>(ENTRY, ({ data }, { expanded }, theme) => {
      if (!data || !isOver(data)) return undefined;
      const long = (width: number) => drawExchange(data, width, theme);
      return folded(1, expanded, (width) => drawBriefly(data, width, theme), long);
    });
    pi.registerCommand("btw", {
      description:
        "Ask on the side: /btw QUESTION, /btw for the replies, /btw add [N] to pass one on",
      handler: async (typed, ctx) => {
        if (ctx.hasUI && !isWorker(ctx)) await this.inTurn(ctx, () => this.command(typed, ctx));
        else console.error("pi-bg: /btw needs pi's interface. Open this session in pi.");
      },
    });
  }

  receive(notice: Notice, ctx: ExtensionContext): void {
    void this.inTurn(ctx, async () => {
      const saved = savedIn(ctx);
      if (!saved.some((exchange) => exchange.job === notice.job && isOver(exchange))) {
        const request: BtwRequest = { step: "collect", job: notice.job, saved };
        const { save } = await this.binary.btw<{ save: Exchange }>(ctx, request);
        this.pi.appendEntry(ENTRY, save);
        if (ctx.mode === "rpc") ctx.ui.notify(plain(save), "info");
      }
      this.unacknowledged.push(notice.id);
      await this.acknowledge(ctx);
    });
  }

  /** One step at a time, since each numbers a question by what the one before has saved. */
  private inTurn(ctx: ExtensionContext, step: () => Promise<void>): Promise<void> {
    const { signal } = this.session;
    const fail = (error: Error) => {
      if (!signal.aborted) ctx.ui.notify(error.message.replace(/^error: /, ""), "error");
    };
    this.last = this.last.then(() => (signal.aborted ? undefined : step())).catch(fail);
    return this.last;
  }

  /** pi writes a session only from its first prompt on. Until then, the outbox keeps the reply. */
  private async acknowledge(ctx: ExtensionContext): Promise<void> {
    const file = ctx.sessionManager.getSessionFile();
    if (this.unacknowledged.length === 0 || (file && !existsSync(file))) return;
    await this.binary.ack(ctx, this.unacknowledged.splice(0));
  }

  private async command(typed: string, ctx: ExtensionContext): Promise<void> {
    const conversation = [ctx.sessionManager.getHeader(), ...ctx.sessionManager.getBranch()];
    const request: BtwRequest = { step: "command", typed, saved: savedIn(ctx), conversation };
    const reply = await this.binary.btw(ctx, wellFormed(request));
    if ("save" in reply) {
      this.pi.appendEntry(ENTRY, reply.save);
      ctx.ui.notify(`Asked on the side: ${brief(reply.save.question)}`, "info");
    } else if ("add" in reply) {
      const { content, headline } = reply.add;
      const details = { headlines: [{ text: headline, status: "done" }] };
      const message = { customType: "pi-bg", content, display: true, details };
      this.pi.sendMessage(message, { triggerTurn: false });
      if (!ctx.isIdle()) ctx.ui.notify("The model gets the reply after its present step.", "info");
    } else if (reply.show.length === 0) {
      ctx.ui.notify("No side questions yet. Ask one with /btw QUESTION.", "info");
    } else if (ctx.mode === "tui") {
      // Not awaited: replies go on arriving while it is open.
      void ctx.ui.custom<void>(
        (tui, theme, _keys, done) => new History(tui, theme, reply.show, done),
        { overlay: true, overlayOptions: WHOLE_SCREEN },
      );
    } else {
      ctx.ui.notify(reply.show.map(plain).join("\n\n"), "info");
    }
  }
}

class History extends Pager {
  private readonly exchanges: Exchange[];
  private readonly laidOut = new Map<string, string[]>();

  constructor(tui: TUI, theme: Theme, exchanges: Exchange[], onClose: () => void) {
    super(tui, theme, onClose);
    this.exchanges = exchanges;
    this.top = [0, 0];
  }

  protected blocks(): number {
    return this.exchanges.length;
  }

  protected layOut(block: number, width: number): string[] {
    const key = `${width} ${block}`;
    const exchange = this.exchanges[block];
    if (exchange && !this.laidOut.has(key)) {
      const rows = drawExchange(exchange, width, this.theme);
      this.laidOut.set(key, block > 0 ? ["", ...rows] : rows);
    }
    return this.laidOut.get(key) ?? [""];
  }

  protected header(): string {
    return ` ${this.theme.bold("Side questions")}${this.theme.fg("dim", ", newest first")}`;
  }

  protected footer(): string[] {
    return [this.theme.fg("dim", " ↑↓ scroll · esc back · /btw add N gives the model reply N")];
  }

  invalidate(): void {
    this.laidOut.clear();
  }
}

/** From every branch, so that /undo and /tree lose none. */
function savedIn(ctx: ExtensionContext): Exchange[] {
  const entries = ctx.sessionManager.getEntries();
  return entries.flatMap((entry) =>
    entry.type === "custom" && entry.customType === ENTRY ? [entry.data as Exchange] : [],
  );
}

function isOver({ reply, fault }: Exchange): boolean {
  return reply !== undefined || fault !== undefined;
}

function title(number: number, question: string, theme: Theme): string {
  return `${theme.fg("customMessageLabel", theme.bold(`btw ${number}`))} ${theme.fg("muted", question)}`;
}

function drawBriefly(exchange: Exchange, width: number, theme: Theme): string[] {
  const { number, question, reply = "", fault } = exchange;
  const [first = "", ...rest] = markdown(reply, Math.max(1, width - 2));
  const line = `  ${fault ? theme.fg("error", fault) : first.trimEnd()}`;
  const isWhole = fault ? !reply && fit(line, width) === line : rest.length === 0;
  const heading = fit(title(number, brief(question), theme), width);
  return [heading, isWhole ? line : expandable(line, width, theme)];
}

function drawExchange(exchange: Exchange, width: number, theme: Theme): string[] {
  const { number, question, reply, fault } = exchange;
  const inner = Math.max(1, width - 2);
  const remark = fault ? theme.fg("error", fault) : !reply && theme.fg("dim", UNANSWERED);
  const body = [
    ...markdown(reply ?? "", inner),
    ...(remark ? wrapTextWithAnsi(remark, inner) : []),
  ];
  const heading = wrapTextWithAnsi(title(number, question, theme), width);
  return [...heading, ...body.map((row) => `  ${row}`)];
}

function markdown(text: string, width: number): readonly string[] {
  return new Markdown(text, 0, 0, getMarkdownTheme()).render(width);
}

function plain({ number, question, reply, fault }: Exchange): string {
  return `btw ${number}: ${question}\n${[reply, fault].filter(Boolean).join("\n") || UNANSWERED}`;
}
