// Loaded into every pi worker, even a minimal one. It does what cannot be done from outside.

import { existsSync, readFileSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import type {
  ContextWithSystemEvent,
  ExtensionAPI,
  ExtensionContext,
  SourceInfo,
} from "@earendil-works/pi-coding-agent";
import type { Briefing, ForkBriefing } from "./briefing.ts";

const PIS_TOOLS = ["read", "bash", "edit", "write", "grep", "find", "ls"];
const FILE_TOOLS = ["write", "edit", "write_stream", "apply_patch"];

export default function (pi: ExtensionAPI): void {
  const briefing: Briefing = JSON.parse(readFileSync(process.env.PI_BG_BRIEFING ?? "", "utf8"));
  const { pause, skills, toolsFrom } = briefing;

  // A section, because `--append-system-prompt` would displace the user's APPEND_SYSTEM.md.
  pi.on("before_agent_start", (event) => {
    const options = event.systemPromptOptions;
    options.sections.background_worker = briefing.systemPrompt;
    options.skills = options.skills.filter(
      (skill) =>
        skills?.some((one) => one === skill.name || skill.filePath.startsWith(one)) ?? true,
    );
  });

  if (toolsFrom) {
    const kept = [...PIS_TOOLS, ...briefing.tools.map((tool) => tool.name)];
    const isChosen = ({ path, source }: SourceInfo) =>
      toolsFrom.some((one) => one === source || path.startsWith(one));
    pi.on("before_agent_start", () => {
      const chosen = pi.getAllTools().filter((tool) => isChosen(tool.sourceInfo));
      const offered = [...kept, ...chosen.map((tool) => tool.name)];
      pi.setActiveTools(pi.getActiveTools().filter((name) => offered.includes(name)));
    });
  }

  for (const tool of briefing.tools) {
    pi.registerTool({
      ...tool,
      label: tool.name,
      async execute(_id, args, signal, _onUpdate, ctx) {
        const call = JSON.stringify({ name: tool.name, args });
        const reply = await ctx.ui.input(briefing.call, call, signal ? { signal } : {});
        const result: { Ok?: string; Err?: string } = JSON.parse(reply ?? "{}");
        if (result.Ok === undefined) throw new Error(result.Err ?? "Cancelled.");
        return { content: [{ type: "text", text: result.Ok }], details: {} };
      },
    });
  }

  if (briefing.fork) repeatParent(pi, briefing.fork, briefing);

  if (pause) {
    pi.on("turn_end", async (event, ctx) => {
      if (event.toolResults.length > 0 && !(await ctx.ui.confirm(pause, ""))) ctx.abort();
    });
  }

  pi.on("tool_call", ({ toolName, input }, ctx) => {
    const paths = FILE_TOOLS.includes(toolName) ? pathsIn(input) : [];
    const reason = paths.map((path) => refusal(locate(path, ctx.cwd), briefing)).find(Boolean);
    return reason ? { block: true, reason } : undefined;
  });
}

type Message = ContextWithSystemEvent["messages"][number];

/**
 * Makes the parent's last request the start of the fork's, so that the provider's cache pays for it.
 * pi would patch the system prompt and the tools, so those patches are left out of each request.
 * Its real tools stay its own, and pi refuses a call of any other.
 */
function repeatParent(pi: ExtensionAPI, fork: ForkBriefing, briefing: Briefing): void {
  const workerTools = briefing.tools.map((tool) => tool.name);

  pi.on("context_with_system", ({ messages }, ctx) => {
    const forkedAt = Date.parse(ctx.sessionManager.getHeader()?.timestamp ?? "");
    const isPatch = (message: Message) => message.role === "system" && message.timestamp > forkedAt;
    const start = messages.findIndex(isPatch);
    // At 0 the prompt is its own, as after a compaction.
    if (start <= 0) return undefined;
    const parents = messages.slice(0, start);
    const own = messages.slice(start);
    const declared = declaredIn(parents);
    const active = pi.getActiveTools().filter((name) => !workerTools.includes(name));
    const hasMoved = own.some((message) => message.role === "system" && message.sections?.cwd);
    const hasMoreTools = active.some((name) => !declared.includes(name));
    const differs = hasMoved || hasMoreTools || !hasSameModel(parents, ctx);
    if (differs && !fork.isSideQuestion) return undefined;

    const usable = declared.filter((name) => pi.getActiveTools().includes(name));
    const text = `${fork.message}\n\nOf your tools, only these work now: ${usable.join(", ") || "none"}.`;
    const told: Message = { role: "user", content: [{ type: "text", text }], timestamp: forkedAt };
    return { messages: [...parents, told, ...own.filter((message) => !isPatch(message))] };
  });

  pi.on("before_provider_request", ({ payload }, ctx) => {
    const header = ctx.sessionManager.getHeader() ?? {};
    const hasKey = payload instanceof Object && "prompt_cache_key" in payload;
    if (hasKey && payload.prompt_cache_key && "cacheKey" in header) {
      payload.prompt_cache_key = String(header.cacheKey).slice(0, 64);
    }
  });
}

/** The tools that the model has after these messages. */
function declaredIn(messages: Message[]): string[] {
  const names = new Set<string>();
  for (const message of messages) {
    if (message.role !== "system") continue;
    for (const tool of message.toolsRemoved ?? []) names.delete(tool.name);
    for (const tool of message.toolsAdded ?? []) names.add(tool.name);
  }
  return [...names];
}

function hasSameModel(messages: Message[], { model }: ExtensionContext): boolean {
  const last = messages.findLast((message) => message.role === "assistant");
  return !last || (last.provider === model?.provider && last.model === model?.id);
}

/** Why a file tool may not write there, if it may not. */
function refusal(path: string, { guardsGit, fence }: Briefing): string | undefined {
  if (guardsGit && isGits(path)) {
    return (
      "pi-bg does not let a worker write under .git: git belongs to the parent. " +
      "Leave your edits uncommitted, and report what is ready."
    );
  }
  const file = real(path);
  const holder = fence?.folders.findLast(([folder]) => (file + sep).startsWith(folder + sep));
  if (!fence || !holder) return undefined;
  const [folder, isWritable] = holder;
  if (isWritable) return undefined;
  const own = join(fence.worktree, relative(folder, file));
  return `${file} is outside your worktree, and you cannot change it. Use ${own} instead.`;
}

/** The file that pi's tools take a path to mean. */
function locate(path: string, cwd: string): string {
  if (path.startsWith("file://")) return fileURLToPath(path);
  const expanded = path.replace(/^~(?=\/|$)/, () => homedir());
  return resolve(cwd, expanded);
}

/** A file tool's path, or those in the headers of its patch. */
function pathsIn(input: object): string[] {
  const headers = /^(?:\*\*\* (?:\w+ File|Move to): |\+\+\+ )(.+)$/gm;
  return Object.entries(input).flatMap(([key, value]) => {
    if (typeof value !== "string" || key === "content") return [];
    if (/path|file/i.test(key)) return [value.replace(/^@/, "")];
    return [...value.matchAll(headers)].map((found) => found[1] ?? "");
  });
}

function isGits(path: string): boolean {
  return [path, real(path)].some((each) => each.toLowerCase().split(sep).includes(".git"));
}

/** Where a path leads, even if its last parts do not exist yet. */
function real(path: string): string {
  return existsSync(path) ? realpathSync(path) : join(real(dirname(path)), basename(path));
}
