// A job's work as a patch, over the conversation.

import type { Theme } from "@earendil-works/pi-coding-agent";
import { type TUI, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import { Pager } from "./pager.ts";

export class Patch extends Pager {
  private readonly title: string;
  private readonly lines: string[];

  constructor(tui: TUI, theme: Theme, title: string, text: string, onClose: () => void) {
    super(tui, theme, onClose);
    this.title = title;
    this.lines = text.split("\n").filter((line) => !/^<\/?output>$/.test(line));
    this.top = [0, 0];
  }

  protected blocks(): number {
    return this.lines.length;
  }

  protected layOut(block: number, width: number): string[] {
    const line = (this.lines[block] ?? "").replaceAll("\t", "    ");
    const colour = ({ "+": "toolDiffAdded", "-": "toolDiffRemoved" } as const)[line.charAt(0)];
    return wrapTextWithAnsi(line, width).map((row) => this.theme.fg(colour ?? "text", row));
  }

  protected header(): string {
    return ` ${this.theme.bold(this.title)}`;
  }

  protected footer(): string[] {
    return [this.theme.fg("dim", " ↑↓ scroll · esc back")];
  }

  invalidate(): void {}
}
