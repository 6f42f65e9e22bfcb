// A job's work as a patch, over the conversation. From here it gets a comment, lands, or is discarded.

import type { Theme } from "@earendil-works/pi-coding-agent";
import { Input, isKeyRepeat, matchesKey, type TUI, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import { Pager } from "./pager.ts";
import { brief } from "./render.ts";
import type { Row } from "./wire.ts";

export type Landing = "apply" | "merge" | "discard";
export type Said = { text: string; isError: boolean };

/** What the view can ask of its job. */
export interface Review {
  diff(sinceSteer: boolean): Promise<Said>;
  steer(message: string): Promise<Said>;
  land(how: Landing): void;
  /** Shows the person a reply once the view has closed. */
  tell(reply: Said): void;
}

const LANDINGS = [
  ["a", "apply"],
  ["m", "merge"],
  ["x", "discard"],
] as const;

export class Patch extends Pager {
  private readonly row: Row;
  private readonly review: Review;
  private lines: string[] = [];
  private isSinceSteer = false;
  /** While a comment is being typed. */
  private field: Input | undefined;
  /** What a second press of its key does. */
  private armed: Landing | undefined;
  private problem: string | undefined;

  constructor(tui: TUI, theme: Theme, row: Row, text: string, review: Review, onClose: () => void) {
    super(tui, theme, onClose);
    this.row = row;
    this.review = review;
    this.show(text);
  }

  private show(text: string): void {
    this.lines = text.split("\n").filter((line) => !/^<\/?output>$/.test(line));
    this.top = [0, 0];
  }

  override handleInput(data: string): void {
    const armed = this.armed;
    this.armed = undefined;
    this.problem = undefined;
    const landing = LANDINGS.find(([key]) => matchesKey(data, key))?.[1];
    if (this.field) {
      if (matchesKey(data, "escape")) this.field = undefined;
      else if (!this.navigate(data)) this.field.handleInput(data);
    } else if (matchesKey(data, "s") && this.row.steerable) {
      this.field = new Input({ prompt: " » " });
      this.field.onSubmit = (message) => void this.send(message);
    } else if (matchesKey(data, "c")) {
      void this.switchDiff();
    } else if (!landing || !this.row.landable) {
      super.handleInput(data);
    } else if (landing !== armed || isKeyRepeat(data)) {
      this.armed = landing;
    } else {
      this.close();
      this.review.land(landing);
    }
  }

  private async switchDiff(): Promise<void> {
    const wanted = !this.isSinceSteer;
    const reply = await this.review.diff(wanted);
    if (reply.isError) {
      this.problem = reply.text;
    } else {
      this.isSinceSteer = wanted;
      this.show(reply.text);
    }
    this.tui.requestRender();
  }

  private async send(message: string): Promise<void> {
    // Taken away at once, so that a second Enter does not send it twice.
    const field = this.field;
    this.field = undefined;
    const reply = await this.review.steer(message);
    if (reply.isError && this.focused) {
      this.field = field;
      this.problem = reply.text;
    } else {
      this.close();
      this.review.tell(reply);
    }
    this.tui.requestRender();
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
    return ` ${this.theme.bold(this.row.label)}${this.isSinceSteer ? " since the last steer" : ""}`;
  }

  protected footer(width: number): string[] {
    if (this.field) this.field.focused = this.focused;
    return [...(this.field?.render(width) ?? []), ` ${this.advice()}`];
  }

  private advice(): string {
    const { theme, row, armed } = this;
    if (this.problem) return theme.fg("error", brief(this.problem));
    if (this.field) return theme.fg("dim", "enter send · esc cancel");
    if (armed) {
      const key = LANDINGS.find(([, how]) => how === armed)?.[0];
      return theme.fg("warning", `Press ${key} again to ${armed} the work of ${row.label}`);
    }
    const keys = [
      row.steerable && "s comment",
      this.isSinceSteer ? "c all changes" : "c since comment",
      row.landable && "a apply · m merge · x discard",
      "esc back",
    ];
    return theme.fg("dim", keys.filter(Boolean).join(" · "));
  }

  invalidate(): void {}
}
