// One job's transcript as it grows, with a field for steering it.

import type { Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { Input, type TUI, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import { Pager } from "./pager.ts";
import { brief } from "./render.ts";
import { drawRows } from "./rows.ts";
import type { Growth, Row } from "./wire.ts";

type Steer = (message: string) => Promise<{ text: string; isError: boolean }>;

/** How many lines are kept, beside those that are being read. */
const MAX_LINES = 5000;
const MAX_CACHED = 500;

/** As in the job's own pane. In a group's transcript, the member's name comes first. */
const MARKS: [RegExp, ThemeColor][] = [
  [/^(\[\S+\] )?● /, "accent"],
  [/^(\[\S+\] )? *✗ /, "error"],
  [/^(\[\S+\] )?» /, "warning"],
  [/^(\[\S+\] )?( {2}│|\[pi-bg\]|\[stderr\])/, "dim"],
];

export class Transcript extends Pager {
  private readonly field: Input;
  private readonly steer: Steer;
  private readonly laidOut = new Map<string, string[]>();
  private row: Row;
  private opening: NonNullable<Growth["opening"]> | undefined;
  private lines: string[] = [];
  private unfinished: string[] = [];
  /** What became of the last steer. */
  private receipt: { text: string; isError: boolean } | undefined;
  private sending = Promise.resolve();

  constructor(tui: TUI, theme: Theme, row: Row, steer: Steer, onClose: () => void) {
    super(tui, theme, onClose);
    this.row = row;
    this.steer = steer;
    const placeholderStyle = (text: string) => theme.fg("dim", text);
    this.field = new Input({ prompt: " » ", placeholder: "Type to steer", placeholderStyle });
    this.field.onSubmit = (message) => {
      this.field.setValue("");
      this.top = undefined;
      // One at a time, so that they arrive in their order.
      this.sending = this.sending.then(() => this.send(message));
    };
  }

  grow({ row, opening, lines, unfinished }: Growth): void {
    if (opening) this.lines = [...opening.work, ""];
    if (opening?.answer) this.top = [0, 0];
    this.opening ??= opening;
    this.row = row;
    this.unfinished = unfinished;
    this.lines.push(...lines);
    // What is in sight stays where it is, however much follows.
    const kept = (this.opening?.work.length ?? 0) + 1 + (this.top ? this.top[0] + this.height : 0);
    const excess = this.lines.length - kept - MAX_LINES;
    if (excess > 1) this.lines.splice(kept, excess, this.opening?.gap ?? "");
  }

  private async send(message: string): Promise<void> {
    this.receipt = await this.steer(message);
    if (this.receipt.isError && !this.field.getValue()) this.field.setValue(message);
    this.tui.requestRender();
  }

  override handleInput(data: string): void {
    this.receipt = undefined;
    if (!this.row.steerable) {
      super.handleInput(data);
    } else if (this.field.getValue() === "") {
      super.handleInput(data);
      this.field.handleInput(data);
    } else if (!this.navigate(data)) {
      this.field.handleInput(data);
    }
  }

  protected blocks(): number {
    return this.lines.length + this.unfinished.length;
  }

  protected layOut(block: number, width: number): string[] {
    const line = this.lines[block] ?? this.unfinished[block - this.lines.length] ?? "";
    const color = this.color(block, line);
    const key = `${width} ${color} ${line}`;
    let rows = this.laidOut.get(key);
    if (!rows) {
      rows = wrapTextWithAnsi(line, width).map((row) => (color ? this.theme.fg(color, row) : row));
      if (this.laidOut.size >= MAX_CACHED) this.laidOut.clear();
      this.laidOut.set(key, rows);
    }
    return rows;
  }

  private color(block: number, line: string): ThemeColor | undefined {
    if (block < (this.opening?.work.length ?? 0)) return "muted";
    if (line === this.opening?.gap) return "warning";
    return this.opening?.marked ? MARKS.find(([mark]) => mark.test(line))?.[1] : undefined;
  }

  protected header(width: number): string {
    return drawRows([this.row], width, this.theme).join("");
  }

  protected footer(width: number): string[] {
    const { receipt, row, theme } = this;
    const keys = `↑↓ pgup pgdn home end scroll${row.steerable ? " · enter send" : ""} · esc back`;
    const advice = receipt
      ? theme.fg(receipt.isError ? "error" : "success", brief(receipt.text))
      : theme.fg("dim", keys);
    this.field.focused = this.focused;
    const unsent = !row.steerable && this.field.getValue() !== "";
    const field = row.steerable || unsent ? this.field.render(width) : [];
    return [...field, ` ${unsent ? theme.fg("warning", "Not sent: the job has ended.") : advice}`];
  }

  invalidate(): void {
    this.laidOut.clear();
  }
}
