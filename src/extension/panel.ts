// The session's jobs below pi's editor. The binary sends the rows; this draws them, and takes keys.

import { PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { CustomEditor, type ExtensionContext, type Theme } from "@earendil-works/pi-coding-agent";
import {
  type Component,
  getKeybindings,
  isKeyRelease,
  isKeyRepeat,
  matchesKey,
  type TUI,
  type TuiMouseEvent,
  truncateToWidth,
} from "@earendil-works/pi-tui";
import type { Binary } from "./binary.ts";
import { WHOLE_SCREEN } from "./pager.ts";
import { type Landing, Patch, type Review, type Said } from "./patch.ts";
import { drawRows, tally } from "./rows.ts";
import { Transcript } from "./transcript.ts";
import type { Frame, Order, Row } from "./wire.ts";

/** Both of pi's renderers have this method, but their interface leaves it out. */
type Screen = TUI & { getFocusedComponent(): Component | null };

const RETRY_MS = 1000;

export function showPanel(ctx: ExtensionContext, binary: Binary, session: AbortSignal): void {
  const create = (tui: TUI, theme: Theme) => new Panel(tui as Screen, theme, ctx, binary, session);
  ctx.ui.setWidget("pi-bg", create, { placement: "belowEditor" });
}

class Panel implements Component {
  /** Set by pi. */
  focused = false;
  private readonly tui: Screen;
  private readonly theme: Theme;
  private readonly ctx: ExtensionContext;
  private readonly binary: Binary;
  private readonly session: AbortSignal;
  private orders = new PassThrough();
  private rows: Row[] = [];
  private selected = 0;
  /** The first row that there is room for. */
  private first = 0;
  /** The job that the next `x` stops or discards, or with "apply " before it, the next `a` applies. */
  private armed: string | undefined;
  private readonly stopping = new Set<string>();
  private editor: CustomEditor | undefined;
  private transcript: Transcript | undefined;
  private view = 0;
  private drawn: { key: string; lines: string[] } | undefined;

  constructor(
    tui: Screen,
    theme: Theme,
    ctx: ExtensionContext,
    binary: Binary,
    session: AbortSignal,
  ) {
    this.tui = tui;
    this.theme = theme;
    this.ctx = ctx;
    this.binary = binary;
    this.session = session;
    ctx.ui.onTerminalInput((data) => (this.takeFocus(data) ? { consume: true } : undefined));
    session.addEventListener("abort", () => this.clear());
    void this.listen();
  }

  private async listen(): Promise<void> {
    const signal = this.session;
    for (let failures = 0; !signal.aborted; failures++) {
      try {
        // It ends by itself only where the panel is off.
        return await this.binary.panel(this.ctx, this.orders, signal, (frame) => this.show(frame));
      } catch (error) {
        if (signal.aborted) return;
        if (failures === 2) this.ctx.ui.notify(`pi-bg: ${error}`, "warning");
        // Rows that nobody keeps current would misreport their jobs.
        this.clear();
        this.orders = new PassThrough();
        await sleep(RETRY_MS * Math.min(failures, 30), null, { signal }).catch(() => {});
      }
    }
  }

  private show({ rows, transcript }: Frame): void {
    const job = this.rows[this.selected]?.job;
    const moved = rows.findIndex((row) => row.job === job);
    this.rows = rows;
    this.select(moved >= 0 ? moved : this.selected);
    if (rows.length === 0) this.leave();
    if (transcript?.view === this.view) this.transcript?.grow(transcript);
    this.invalidate();
    this.tui.requestRender();
  }

  private clear(): void {
    this.transcript?.close();
    this.show({ rows: [] });
  }

  /** Down is the panel's only where the editor has no use for it. A recalled prompt is text. */
  private takeFocus(data: string): boolean {
    if (this.rows.length === 0 || isKeyRelease(data) || isKeyRepeat(data)) return false;
    if (!getKeybindings().matches(data, "tui.editor.cursorDown")) return false;
    const editor = this.tui.getFocusedComponent();
    if (!(editor instanceof CustomEditor)) return false;
    if (editor.getText() !== "" || editor.isShowingAutocomplete()) return false;
    [this.editor, this.selected, this.armed] = [editor, 0, undefined];
    this.tui.setFocus(this);
    this.tui.requestRender();
    return true;
  }

  private leave(): void {
    if (this.focused) this.tui.setFocus(this.editor ?? null);
  }

  handleInput(data: string): void {
    const keys = getKeybindings();
    const row = this.rows[this.selected];
    const armed = this.armed;
    this.armed = undefined;
    if (keys.matches(data, "tui.select.down")) {
      this.select(this.selected + 1);
    } else if (keys.matches(data, "tui.select.up")) {
      if (this.selected === 0) this.leave();
      else this.select(this.selected - 1);
    } else if (keys.matches(data, "tui.select.cancel") || matchesKey(data, "left")) {
      this.leave();
    } else if (keys.matches(data, "tui.select.confirm") || matchesKey(data, "right")) {
      if (row) this.open(row);
    } else if (matchesKey(data, "x")) {
      if (!row || row.job !== armed || isKeyRepeat(data)) this.armed = row?.job;
      else if (row.live) void this.stop(row);
      else if (row.landable) void this.land(row, "discard");
    } else if (row?.reviewable && matchesKey(data, "d")) {
      void this.showPatch(row);
    } else if (row?.landable && matchesKey(data, "a")) {
      // Twice, since someone may only have begun to type.
      if (armed === `apply ${row.job}` && !isKeyRepeat(data)) void this.land(row, "apply");
      else this.armed = `apply ${row.job}`;
    } else {
      // Whoever starts typing means the editor.
      this.leave();
      this.editor?.handleInput(data);
    }
  }

  handleMouse(event: TuiMouseEvent) {
    const row = this.visible()[event.y];
    const mayOpen = this.focused || this.tui.getFocusedComponent() instanceof CustomEditor;
    if (event.type !== "click" || event.button !== "left" || !row || !mayOpen) return undefined;
    this.select(this.first + event.y);
    this.open(row);
    return { handled: true };
  }

  private select(index: number): void {
    this.selected = Math.max(0, Math.min(index, this.rows.length - 1));
  }

  private async stop({ job }: Row): Promise<void> {
    this.stopping.add(job);
    const reply = await this.call("bg_kill", { name: job });
    this.stopping.delete(job);
    if (this.session.aborted) return;
    if (reply.isError) this.ctx.ui.notify(reply.text, "error");
    this.invalidate();
    this.tui.requestRender();
  }

  private async land({ job }: Row, action: Landing): Promise<void> {
    this.tell(await this.call("bg_worktree", { name: job, action }));
  }

  private tell({ text, isError }: Said): void {
    if (!this.session.aborted) this.ctx.ui.notify(text, isError ? "error" : "info");
  }

  private async showPatch(row: Row): Promise<void> {
    const name = row.job;
    const review: Review = {
      diff: (since) => this.call("bg_worktree", { name, action: "diff", since_steer: since }),
      steer: (message) => this.call("bg_steer", { name, message }),
      land: (how) => void this.land(row, how),
      tell: (reply) => this.tell(reply),
    };
    const { text } = await review.diff(false);
    if (this.session.aborted || !this.focused) return;
    const patch = new Patch(this.tui, this.theme, row, text, review, () => {
      overlay.hide();
      if (this.rows.length === 0) this.leave();
    });
    const overlay = this.tui.showOverlay(patch, WHOLE_SCREEN);
  }

  private call(tool: string, args: object): Promise<Said> {
    const failed = (error: unknown) => ({ text: String(error), isError: true });
    return this.binary.tool(this.ctx, tool, args).catch(failed);
  }

  /** Not with `ctx.ui.custom`, which tells other extensions that pi waits for an answer. */
  private open(row: Row): void {
    const order = (open: string | null) =>
      this.orders.write(JSON.stringify({ open, view: ++this.view } satisfies Order));
    const steer = (message: string) => this.call("bg_steer", { name: row.job, message });
    this.transcript = new Transcript(this.tui, this.theme, row, steer, () => {
      this.transcript = undefined;
      order(null);
      overlay.hide();
      if (this.rows.length === 0) this.leave();
    });
    const overlay = this.tui.showOverlay(this.transcript, WHOLE_SCREEN);
    order(row.job);
  }

  private visible(): Row[] {
    const room = Math.max(2, Math.min(8, Math.floor(this.tui.terminal.rows / 4) - 1));
    const wanted = this.focused || this.transcript ? this.selected : 0;
    const first = Math.max(wanted - room + 1, Math.min(this.first, wanted));
    this.first = Math.max(0, Math.min(first, this.rows.length - room));
    return this.rows.slice(this.first, this.first + room);
  }

  render(width: number): string[] {
    const visible = this.visible();
    const key = [width, visible.length, this.focused, this.selected, this.armed].join();
    if (this.drawn?.key !== key) this.drawn = { key, lines: this.draw(visible, width) };
    return this.drawn.lines;
  }

  private draw(visible: Row[], width: number): string[] {
    if (visible.length === 0) return [];
    const selected = this.focused ? this.rows[this.selected] : undefined;
    const hidden = this.rows.filter((row) => !visible.includes(row));
    const footer = truncateToWidth(`  ${this.advice(selected, hidden)}`, width, "…");
    return [...drawRows(visible, width, this.theme, selected?.job), footer];
  }

  private advice(selected: Row | undefined, hidden: Row[]): string {
    const dim = (...parts: (string | false)[]) =>
      this.theme.fg("dim", parts.filter(Boolean).join(" · "));
    if (!selected) return dim("↓ select a job", hidden.length > 0 && tally(hidden));
    if (selected.live && this.stopping.has(selected.job)) return dim(`Stopping ${selected.label}…`);
    if (selected.live && this.armed === selected.job) {
      return this.theme.fg("warning", `Press x again to stop ${selected.label}`);
    }
    if (selected.landable && this.armed?.endsWith(selected.job)) {
      const [key, verb] = this.armed === selected.job ? ["x", "discard"] : ["a", "apply"];
      return this.theme.fg(
        "warning",
        `Press ${key} again to ${verb} the work of ${selected.label}`,
      );
    }
    const work = selected.landable
      ? "d diff · a apply · x discard"
      : selected.reviewable && "d diff";
    const place = hidden.length > 0 && `${this.selected + 1} of ${this.rows.length}`;
    return dim("↑↓ select", "enter open", selected.live && "x stop", work, "esc back", place);
  }

  invalidate(): void {
    this.drawn = undefined;
  }
}
