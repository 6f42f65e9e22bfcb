// A screen of scrollable text over the conversation. Only the lines in sight are ever laid out, so
// a frame costs the same however long the text is.

import type { Theme } from "@earendil-works/pi-coding-agent";
import {
  type Component,
  getKeybindings,
  matchesKey,
  type OverlayOptions,
  type TUI,
  type TuiMouseEvent,
  truncateToWidth,
} from "@earendil-works/pi-tui";

export const WHOLE_SCREEN: OverlayOptions = { width: "100%", anchor: "top-left" };

/** A row of the screen: a block of the text, and one of the rows that it is laid out in. */
type Place = [block: number, row: number];

export abstract class Pager implements Component {
  protected readonly tui: TUI;
  protected readonly theme: Theme;
  /** The first row in sight. With none, the view follows the end. */
  protected top: Place | undefined;
  protected height = 1;
  private width = 80;
  private hasFocus = false;
  private onClose: (() => void) | undefined;

  constructor(tui: TUI, theme: Theme, onClose: () => void) {
    this.tui = tui;
    this.theme = theme;
    this.onClose = onClose;
  }

  protected abstract blocks(): number;
  /** At least one row, and none wider than `width`. */
  protected abstract layOut(block: number, width: number): readonly string[];
  protected abstract header(width: number): string;
  protected abstract footer(width: number): string[];
  abstract invalidate(): void;

  get focused(): boolean {
    return this.hasFocus;
  }

  /** A dialog that opens underneath takes the keys, and must not be answered unseen. */
  set focused(focused: boolean) {
    this.hasFocus = focused;
    if (!focused) queueMicrotask(() => this.hasFocus || this.close());
  }

  close(): void {
    const onClose = this.onClose;
    this.onClose = undefined;
    onClose?.();
  }

  handleInput(data: string): void {
    if (matchesKey(data, "home")) this.top = [0, 0];
    else if (matchesKey(data, "end")) this.top = undefined;
    else if (matchesKey(data, "left")) this.close();
    else this.navigate(data);
  }

  /** Takes the keys that a text field has no use for. Returns whether this was one. */
  protected navigate(data: string): boolean {
    const keys = getKeybindings();
    const page = Math.max(1, this.height - 1);
    if (keys.matches(data, "tui.select.cancel")) this.close();
    else if (keys.matches(data, "tui.select.up")) this.scroll(-1);
    else if (keys.matches(data, "tui.select.down")) this.scroll(1);
    else if (keys.matches(data, "tui.select.pageUp")) this.scroll(-page);
    else if (keys.matches(data, "tui.select.pageDown")) this.scroll(page);
    else return false;
    return true;
  }

  handleMouse(event: TuiMouseEvent) {
    if (event.type !== "wheel") return undefined;
    this.scroll(event.wheelDelta ?? 0);
    return { handled: true };
  }

  private scroll(rows: number): void {
    if (this.blocks() > 0) this.top = this.move(this.top ?? this.lastPage(), rows);
  }

  private move([block, row]: Place, rows: number): Place {
    const size = () => this.layOut(block, this.width).length;
    row += rows;
    while (row < 0 && block > 0) {
      block--;
      row += size();
    }
    while (row >= size() && block < this.blocks() - 1) {
      row -= size();
      block++;
    }
    return [block, Math.max(0, Math.min(row, size() - 1))];
  }

  private lastPage(): Place {
    const last = this.blocks() - 1;
    return this.move([last, this.layOut(last, this.width).length], -this.height);
  }

  private page(): string[] {
    if (this.blocks() === 0) return [];
    const end = this.lastPage();
    if (this.top && (this.top[0] - end[0] || this.top[1] - end[1]) >= 0) this.top = undefined;
    const [first, skipped] = this.move(this.top ?? end, 0);
    const rows = this.layOut(first, this.width).slice(skipped, skipped + this.height);
    for (let block = first + 1; block < this.blocks() && rows.length < this.height; block++) {
      rows.push(...this.layOut(block, this.width).slice(0, this.height - rows.length));
    }
    return rows;
  }

  render(width: number): string[] {
    const footer = this.footer(width);
    this.width = Math.max(1, width - 2);
    this.height = Math.max(1, this.tui.terminal.rows - footer.length - 3);
    const page = this.page();
    const body = Array.from({ length: this.height }, (_, row) => ` ${page[row] ?? ""}`);
    const rule = (label: string) => this.theme.fg("border", `──${label}`.padEnd(width, "─"));
    const below = rule(this.top ? " ↓ more below " : "");
    const fit = (line: string) => truncateToWidth(line, width, "…");
    return [fit(this.header(width)), fit(rule("")), ...body, fit(below), ...footer.map(fit)];
  }
}
