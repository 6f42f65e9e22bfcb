// Draws jobs as lines of aligned columns.

import type { Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { truncateToWidth, visibleWidth } from "@earendil-works/pi-tui";
import type { Row, Tone } from "./wire.ts";

const TONES = {
  waiting: ["○", "muted"],
  working: ["●", "accent"],
  troubled: ["▲", "warning"],
  good: ["✓", "success"],
  bad: ["✗", "error"],
  stopped: ["■", "muted"],
} satisfies Record<Tone, [string, ThemeColor]>;

/** Wide enough for the usual words and times, so that columns seldom move. */
const STATE_WIDTH = "running".length;
const TIME_WIDTH = "10s".length;

export function drawRows(rows: Row[], width: number, theme: Theme, selected?: string): string[] {
  const widest = (cell: (row: Row) => string) =>
    Math.max(...rows.map((row) => visibleWidth(cell(row))));
  const labels = Math.min(
    widest((row) => row.label),
    Math.max(8, Math.floor(width / 4)),
  );
  const states = widest((row) => row.state.padEnd(STATE_WIDTH));
  const times = widest((row) => row.time.padEnd(TIME_WIDTH));
  return rows.map((row) => {
    const [sign, color] = TONES[row.tone];
    const isSelected = row.job === selected;
    const label = truncateToWidth(row.label, labels, "…", true);
    const cells = [
      theme.fg(color, `${sign} ${row.state.padEnd(states)}`),
      isSelected ? theme.bold(theme.fg("accent", label)) : label,
      theme.fg("dim", row.time.padStart(times)),
      theme.fg(isSelected ? "text" : "muted", row.detail),
    ];
    const pointer = isSelected ? theme.fg("accent", "›") : " ";
    return truncateToWidth(`${pointer} ${cells.join("  ")}`, width, theme.fg("muted", "…"));
  });
}

/** `3 more: 2 queued, 1 done` */
export function tally(rows: Row[]): string {
  const states = [...Map.groupBy(rows, (row) => row.state)];
  const counts = states.map(([state, those]) => `${those.length} ${state}`);
  return `${rows.length} more: ${counts.join(", ")}`;
}
