// Many notices as one short message.

import type { Notice } from "./wire.ts";

/** With the words around them, these keep the message under 20 KB. */
const MAX_BYTES = 19_000;
const WHOLE_BYTES = 13_000;
const LINES_BYTES = 18_000;
const MAX_LINES = 1900;

/** The most of one notice that a digest holds, and of its first line. */
const NOTICE_BYTES = 4200;
const LINE_BYTES = 160;

const bytes = (text: string) => Buffer.byteLength(text);

/** Their texts, if those fit. Otherwise what needs attention first, and then ever less of each. */
export function digest(notices: Notice[]): string {
  const whole = notices.map((notice) => notice.text).join("\n\n");
  const fits = bytes(whole) <= MAX_BYTES && whole.split("\n").length <= MAX_LINES;
  if (fits || notices.length === 1) return whole;

  const ranked = notices.toSorted((a, b) => rank(a) - rank(b));
  const share = Math.max(NOTICE_BYTES, Math.floor(WHOLE_BYTES / notices.length) - 200);
  let text = `${notices.length} results have come, so they are shortened. ${tally(notices)}.`;
  const rest: Notice[] = [];
  for (const notice of ranked) {
    const isWorthIt = rank(notice) < 3 || notices.length <= 8;
    const longer = `${text}\n\n${cut(notice.text, share)}`;
    const hasRoom = bytes(longer) <= WHOLE_BYTES && longer.split("\n").length <= MAX_LINES - 400;
    if (isWorthIt && hasRoom) text = longer;
    else rest.push(notice);
  }
  text += "\n";
  for (const [at, notice] of rest.entries()) {
    // Past a few dozen, successes say no more than their count.
    if (bytes(text) > LINES_BYTES || (rank(notice) === 3 && at >= 40)) {
      text += `\nAnd ${tally(rest.slice(at))}.`;
      break;
    }
    const [first = ""] = notice.text.split("\n", 1);
    text += `\n${start(first, LINE_BYTES)}`;
  }
  return `${text}\nbg_status shows a job's whole result, and \`pi-bg list\` in the shell lists all jobs.`;
}

export function rank({ kind, status }: Notice): number {
  if (kind === "question") return 0;
  if (kind !== "finished") return 2;
  return status === "done" ? 3 : 1;
}

/** `2 failed, 998 done` */
function tally(notices: Notice[]): string {
  const ranked = notices.toSorted((a, b) => rank(a) - rank(b));
  const groups = Map.groupBy(ranked, ({ kind, status }) => (kind === "finished" ? status : kind));
  return [...groups].map(([word, those]) => `${those.length} ${word}`).join(", ");
}

function start(text: string, most: number): string {
  return Buffer.from(text).subarray(0, most).toString();
}

function cut(text: string, most: number): string {
  if (bytes(text) <= most) return text;
  const kept = start(text, most);
  const isQuoting = kept.lastIndexOf("<output>") > kept.lastIndexOf("</output>");
  return `${kept}…${isQuoting ? "\n</output>" : ""}\nThe rest is cut.`;
}
