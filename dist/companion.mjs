'use strict'; // Generated from src/worker/agent/pi/companion.ts by scripts/bundle.

// src/worker/agent/pi/companion.ts
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
var PIS_TOOLS = ["read", "bash", "edit", "write", "grep", "find", "ls"];
var FILE_TOOLS = ["write", "edit", "write_stream", "apply_patch"];
function companion_default(pi) {
  const briefing = JSON.parse(readFileSync(process.env.PI_BG_BRIEFING ?? "", "utf8"));
  const { pause, skills, toolsFrom } = briefing;
  pi.on("before_agent_start", (event) => {
    const options = event.systemPromptOptions;
    options.sections.background_worker = briefing.systemPrompt;
    options.skills = options.skills.filter(
      (skill) => skills?.some((one) => one === skill.name || skill.filePath.startsWith(one)) ?? true
    );
  });
  if (toolsFrom) {
    const kept = [...PIS_TOOLS, ...briefing.tools.map((tool) => tool.name)];
    const isChosen = ({ path, source }) => toolsFrom.some((one) => one === source || path.startsWith(one));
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
        const result = JSON.parse(reply ?? "{}");
        if (result.Ok === void 0) throw new Error(result.Err ?? "Cancelled.");
        return { content: [{ type: "text", text: result.Ok }], details: {} };
      }
    });
  }
  if (briefing.fork) repeatParent(pi, briefing.fork, briefing);
  if (pause) {
    pi.on("turn_end", async (event, ctx) => {
      if (event.toolResults.length > 0 && !await ctx.ui.confirm(pause, "")) ctx.abort();
    });
  }
  pi.on("tool_call", ({ toolName, input }, ctx) => {
    const paths = FILE_TOOLS.includes(toolName) ? pathsIn(input) : [];
    const reason = paths.map((path) => refusal(locate(path, ctx.cwd), briefing)).find(Boolean);
    return reason ? { block: true, reason } : void 0;
  });
}
function repeatParent(pi, fork, briefing) {
  const workerTools = briefing.tools.map((tool) => tool.name);
  pi.on("context_with_system", ({ messages }, ctx) => {
    const forkedAt = Date.parse(ctx.sessionManager.getHeader()?.timestamp ?? "");
    const isPatch = (message) => message.role === "system" && message.timestamp > forkedAt;
    const start = messages.findIndex(isPatch);
    if (start <= 0) return void 0;
    const parents = messages.slice(0, start);
    const own = messages.slice(start);
    const declared = declaredIn(parents);
    const active = pi.getActiveTools().filter((name) => !workerTools.includes(name));
    const hasMoved = own.some((message) => message.role === "system" && message.sections?.cwd);
    const hasMoreTools = active.some((name) => !declared.includes(name));
    const differs = hasMoved || hasMoreTools || !hasSameModel(parents, ctx);
    if (differs && !fork.isSideQuestion) return void 0;
    const usable = declared.filter((name) => pi.getActiveTools().includes(name));
    const text = `${fork.message}

Of your tools, only these work now: ${usable.join(", ") || "none"}.`;
    const told = { role: "user", content: [{ type: "text", text }], timestamp: forkedAt };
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
function declaredIn(messages) {
  const names = /* @__PURE__ */ new Set();
  for (const message of messages) {
    if (message.role !== "system") continue;
    for (const tool of message.toolsRemoved ?? []) names.delete(tool.name);
    for (const tool of message.toolsAdded ?? []) names.add(tool.name);
  }
  return [...names];
}
function hasSameModel(messages, { model }) {
  const last = messages.findLast((message) => message.role === "assistant");
  return !last || last.provider === model?.provider && last.model === model?.id;
}
function refusal(path, { guardsGit, fence }) {
  if (guardsGit && isGits(path)) {
    return "pi-bg does not let a worker write under .git: git belongs to the parent. Leave your edits uncommitted, and report what is ready.";
  }
  const file = real(path);
  const holder = fence?.folders.findLast(([folder2]) => (file + sep).startsWith(folder2 + sep));
  if (!fence || !holder) return void 0;
  const [folder, isWritable] = holder;
  if (isWritable) return void 0;
  const own = join(fence.worktree, relative(folder, file));
  return `${file} is outside your worktree, and you cannot change it. Use ${own} instead.`;
}
function locate(path, cwd) {
  if (path.startsWith("file://")) return fileURLToPath(path);
  const expanded = path.replace(/^~(?=\/|$)/, () => homedir());
  return resolve(cwd, expanded);
}
function pathsIn(input) {
  const headers = /^(?:\*\*\* (?:\w+ File|Move to): |\+\+\+ )(.+)$/gm;
  return Object.entries(input).flatMap(([key, value]) => {
    if (typeof value !== "string" || key === "content") return [];
    if (/path|file/i.test(key)) return [value.replace(/^@/, "")];
    return [...value.matchAll(headers)].map((found) => found[1] ?? "");
  });
}
function isGits(path) {
  return [path, real(path)].some((each) => each.toLowerCase().split(sep).includes(".git"));
}
function real(path) {
  return existsSync(path) ? realpathSync(path) : join(real(dirname(path)), basename(path));
}
export {
  companion_default as default
};
