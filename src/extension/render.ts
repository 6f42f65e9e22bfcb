// Our tool calls and notices in the conversation: a line or two each, until expanded. Nothing here
// knows one tool or one kind of notice from another.

import {
  keyText,
  type MessageRenderer,
  type Theme,
  type ThemeColor,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import {
  type Component,
  MouseRegion,
  replaceControlCharacters,
  stripTerminalSequences,
  truncateToWidth,
  visibleWidth,
  wrapTextWithAnsi,
} from "@earendil-works/pi-tui";

export interface Headline {
  text: string;
  status: string;
}

type Draw = (width: number) => readonly string[];

const MAX_HEADLINES = 4;
/** More than any screen's width, so that a huge text is not measured as a whole. */
const MAX_CHARACTERS = 1000;

const SIGNS: Record<string, [string, ThemeColor]> = {
  done: ["✓", "success"],
  partial: ["▲", "warning"],
  failed: ["✗", "error"],
  timeout: ["✗", "error"],
  lost: ["✗", "error"],
  killed: ["■", "muted"],
  skipped: ["■", "muted"],
};

export function toolRenderers(
  name: string,
): Pick<ToolDefinition, "renderShell" | "renderCall" | "renderResult"> {
  return {
    // pi's own frame would add two lines.
    renderShell: "self",
    renderCall: (args, theme, { expanded, outputPad }) =>
      drawn(outputPad, (width) => {
        const title = theme.fg("toolTitle", theme.bold(name));
        const given = Object.entries(args ?? {}).filter(([, v]) => v !== null && v !== "");
        if (!expanded) return [fit(`${title} ${gist(given, theme)}`, width)];
        const listed = given.map(([key, value]) => `${key}: ${shown(value)}`).join("\n");
        return [title, ...(listed ? whole(listed, width, theme, "muted") : [])];
      }),
    renderResult: ({ content }, { expanded }, theme, { isError, outputPad }) =>
      drawn(outputPad, (width) => {
        const text = textOf(content);
        if (expanded) return whole(text, width, theme, isError ? "error" : "toolOutput");
        const first = headline(text, "").text;
        const line = isError ? theme.fg("error", `  ✗ ${first}`) : theme.fg("muted", `  ${first}`);
        return [text.includes("\n") ? expandable(line, width, theme) : fit(line, width)];
      }),
  };
}

/** The job's name, the longest text, which is what the call is about, and then the rest. */
function gist(args: [string, unknown][], theme: Theme): string {
  const length = ([key, value]: [string, unknown]) =>
    key !== "name" && typeof value === "string" ? value.length : 0;
  const name = args.find(([key]) => key === "name");
  const main = args.filter(length).sort((a, b) => length(b) - length(a))[0];
  const rest = args.filter((arg) => arg !== name && arg !== main);
  const parts = [
    name && theme.fg("accent", brief(shown(name[1]))),
    main && brief(shown(main[1])),
    ...rest.map(([key, value]) => theme.fg("dim", brief(`${key}=${shown(value)}`))),
  ];
  return parts.filter(Boolean).join(" ");
}

export const renderNotices: MessageRenderer<{
  headlines?: Headline[];
  notices?: string[];
  status?: string;
}> = ({ content, details }, { expanded, outputPad }, theme) => {
  const text = textOf(content);
  // A result that /undo has kept has none. Its first paragraph is addressed to the model.
  const headlines = details?.headlines ?? [
    headline(text.slice(text.indexOf("\n\n") + 1), details?.status ?? ""),
  ];
  const lines = headlines.map(({ text, status }) => {
    const [sign, color] = SIGNS[status] ?? ["●", "accent"];
    return `${theme.fg(color, sign)} ${text}`;
  });
  const short: Draw = (width) => {
    const kept = lines.slice(0, lines.length > MAX_HEADLINES ? MAX_HEADLINES - 1 : undefined);
    const more =
      Math.max(lines.length, details?.headlines ? (details.notices?.length ?? 0) : 0) - kept.length;
    if (more > 0) kept.push(theme.fg("muted", `  and ${more} more`));
    const last = expandable(kept.pop() ?? "", width, theme);
    return [...kept.map((line) => fit(line, width)), last];
  };
  return folded(outputPad, expanded, short, (width) => [
    theme.fg("customMessageLabel", theme.bold("pi-bg")),
    ...whole(text, width, theme, "toolOutput"),
  ]);
};

/** The first line and, where that only announces something, the start of what it announces. */
export function headline(text: string, status: string): Headline {
  const lines = text.trimStart().split("\n", 3);
  const [first = "", next = ""] = lines.filter((line) => line !== "<output>");
  return { text: brief(first.endsWith(":") ? `${first} ${next}` : first), status };
}

/** As one harmless line, with jobs under the names that the panel shows. */
export function brief(text: string): string {
  const line = harmless(text.slice(0, MAX_CHARACTERS).replace(/\s+/g, " ").trim());
  return line.replace(/\bpi-bg-([\w-]+?)-\d{10}(-\d+)?(?![\w/]|\.\w)/g, "$1");
}

export function fit(line: string, width: number): string {
  return truncateToWidth(line, width, "…");
}

/** With the key that shows the rest. */
export function expandable(line: string, width: number, theme: Theme): string {
  const key = keyText("app.tools.expand");
  const hint = theme.fg("dim", key ? ` (${key})` : " …");
  return fit(line, width - visibleWidth(hint)) + hint;
}

/** Switches on a click, as pi's tool calls do. */
export function folded(pad: number, expanded: boolean, short: Draw, long: Draw): Component {
  const lines = drawn(pad, (width) => (expanded ? long : short)(width));
  return new MouseRegion(lines, (event) => {
    if (event.type !== "click" || event.button !== "left") return undefined;
    expanded = !expanded;
    lines.invalidate();
    return { handled: true };
  });
}

/** pi renders the whole conversation for every key, so the lines are kept. */
function drawn(pad: number, draw: Draw): Component {
  let kept: { width: number; lines: string[] } | undefined;
  return {
    render(width) {
      if (kept?.width !== width) {
        const lines = draw(Math.max(1, width - 2 * pad));
        kept = { width, lines: lines.map((line) => fit(" ".repeat(pad) + line, width)) };
      }
      return kept.lines;
    },
    invalidate() {
      kept = undefined;
    },
  };
}

function whole(text: string, width: number, theme: Theme, color: ThemeColor): string[] {
  const wrap = (line: string) => wrapTextWithAnsi(harmless(line), Math.max(1, width - 2));
  const rows = text.split("\n").flatMap(wrap);
  return rows.map((row) => `  ${theme.fg(color, row)}`);
}

/** The binary's words are clean already, but a model's arguments are not. */
function harmless(line: string): string {
  return replaceControlCharacters(stripTerminalSequences(line.replaceAll("\t", "    ")));
}

function shown(value: unknown): string {
  return typeof value === "string" ? value : String(JSON.stringify(value));
}

function textOf(content: string | { type: string; text?: string }[]): string {
  return typeof content === "string" ? content : content.map((part) => part.text ?? "").join("\n");
}
