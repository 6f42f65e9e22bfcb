// Workers' usage in pi's own totals. The session is the ledger, so each job is entered once.

import type { ExtensionAPI, ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import type { Spent, Usage } from "./wire.ts";

const KIND = "pi-bg";

export function enterUsage(pi: ExtensionAPI, ctx: ExtensionContext, spent?: Spent): void {
  if (!spent) return;
  const isEntered = (entry: SessionEntry) =>
    entry.type === "usage" && entry.kind === KIND && entry.note === spent.job;
  if (ctx.sessionManager.getEntries().some(isEntered)) return;
  const [provider = "", ...model] = spent.model.split("/");
  const { input, output, cache_read: cacheRead, cache_write: cacheWrite } = spent.usage;
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: spent.usage.cost };
  const totalTokens = input + output + cacheRead + cacheWrite;
  const usage = { input, output, cacheRead, cacheWrite, totalTokens, cost };
  pi.appendUsage({ kind: KIND, note: spent.job, provider, model: model.join("/"), usage });
}

/** The session's usage without its workers'. */
export function ownUsage(ctx: ExtensionContext): Usage {
  const sum = { input: 0, output: 0, cache_read: 0, cache_write: 0, cost: 0, turns: 0, tools: 0 };
  for (const entry of ctx.sessionManager.getEntries()) {
    const holder = entry.type === "message" ? entry.message : entry;
    const usage = "usage" in holder ? holder.usage : undefined;
    if (!usage || (entry.type === "usage" && entry.kind === KIND)) continue;
    sum.input += usage.input;
    sum.output += usage.output;
    sum.cache_read += usage.cacheRead;
    sum.cache_write += usage.cacheWrite;
    sum.cost += usage.cost.total;
  }
  return sum;
}
