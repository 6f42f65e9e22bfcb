'use strict'; // Generated from src/extension/start.ts by scripts/bundle.
var __defProp = Object.defineProperty;
var __getOwnPropDesc = Object.getOwnPropertyDescriptor;
var __getOwnPropNames = Object.getOwnPropertyNames;
var __hasOwnProp = Object.prototype.hasOwnProperty;
var __export = (target, all) => {
  for (var name in all)
    __defProp(target, name, { get: all[name], enumerable: true });
};
var __copyProps = (to, from, except, desc) => {
  if (from && typeof from === "object" || typeof from === "function") {
    for (let key of __getOwnPropNames(from))
      if (!__hasOwnProp.call(to, key) && key !== except)
        __defProp(to, key, { get: () => from[key], enumerable: !(desc = __getOwnPropDesc(from, key)) || desc.enumerable });
  }
  return to;
};
var __toCommonJS = (mod) => __copyProps(__defProp({}, "__esModule", { value: true }), mod);

// src/extension/start.ts
var start_exports = {};
__export(start_exports, {
  start: () => start2
});
module.exports = __toCommonJS(start_exports);

// src/extension/bash.ts
var import_node_crypto = require("node:crypto");
var import_node_os = require("node:os");
var import_node_path2 = require("node:path");
var import_pi_coding_agent2 = require("@earendil-works/pi-coding-agent");

// src/extension/parent.ts
var import_node_fs = require("node:fs");
var import_node_path = require("node:path");
var import_pi_coding_agent = require("@earendil-works/pi-coding-agent");
var HOST = `${process.pid}-${Math.round(performance.timeOrigin)}`;
var SEARCHING = ["grep", "find", "ls"];
var ON_DEMAND = ["codemode", "tool_search"];
var UNSHARED_FLAGS = /^plan$|key|token|secret|password/i;
function introduce(pi, ctx) {
  const program = ownProgram();
  const { extensions, skills, promptTemplates, ...flags } = (0, import_pi_coding_agent.parseArgs)(
    program.length > 0 ? process.argv.slice(2) : []
  );
  const { noExtensions, noSkills, noPromptTemplates, noContextFiles, noMcp } = flags;
  process.env.PI_BG_HOST = HOST;
  process.env.PI_BG_UNTRUSTED = ctx.isProjectTrusted() ? "" : "1";
  process.env.PI_BG_PARENT_PI = JSON.stringify({
    ...{ program, project: ctx.cwd, startedIn: process.cwd() },
    ...{ extensions, skills, promptTemplates },
    ...{ noExtensions, noSkills, noPromptTemplates, noContextFiles, noMcp },
    extensionFlags: [...flags.unknownFlags].filter(([name]) => !UNSHARED_FLAGS.test(name)).map(([name, value]) => `--${name}=${value}`),
    tools: pi.getActiveTools(),
    withheld: [...flags.excludeTools ?? [], ...turnedOff(pi)],
    hasToolList: flags.tools?.some((name) => !/^[+-]/.test(name)) ?? false
  });
}
function turnedOff(pi) {
  const active = pi.getActiveTools();
  const mayRead = active.includes("read") || active.includes("bash");
  const harmless2 = mayRead ? [...ON_DEMAND, ...SEARCHING] : ON_DEMAND;
  const declarable = pi.getAllTools().filter(({ exposure }) => exposure === "direct" || exposure === "model-only").map(({ name }) => name);
  const all = /* @__PURE__ */ new Set(["read", "bash", "edit", "write", ...SEARCHING, ...declarable]);
  return [...all].filter((name) => !active.includes(name) && !harmless2.includes(name));
}
function environment(ctx) {
  const bin = (0, import_node_path.join)((0, import_pi_coding_agent.getAgentDir)(), "bin");
  const dirs = process.env.PATH?.split(import_node_path.delimiter) ?? [];
  return {
    ...process.env,
    PATH: (dirs.includes(bin) ? dirs : [bin, ...dirs]).join(import_node_path.delimiter),
    PI_SESSION_ID: ctx.sessionManager.getSessionId(),
    PI_SESSION_FILE: ctx.sessionManager.getSessionFile(),
    PI_PROVIDER: ctx.model?.provider,
    PI_MODEL: ctx.model?.id,
    PI_REASONING_LEVEL: ctx.thinkingLevel
  };
}
function isWorker(ctx) {
  return ctx.mode === "rpc" && Boolean(process.env.PI_WORKER_INBOX);
}
function ownProgram() {
  const script = process.argv[1] ?? "";
  const isPi = (path) => (0, import_node_fs.existsSync)(path) && (0, import_node_fs.realpathSync)(path).startsWith((0, import_pi_coding_agent.getPackageDir)());
  if (script.startsWith("/$bunfs/")) return isPi(process.execPath) ? [process.execPath] : [];
  return isPi(script) ? [process.execPath, script] : [];
}

// src/extension/bash.ts
var MAX_DELAY_MS = 2 ** 31 - 1;
var Bash = class {
  pi;
  binary;
  foreground;
  afterMs;
  matchesPools;
  tool;
  moves = false;
  /** By the id of the call that rehearses: what takes the command that reaches the tool. */
  rehearsals = /* @__PURE__ */ new Map();
  constructor(pi, binary, foreground, manifest) {
    const { moveAfterMs, setsMove, matchesPools } = manifest;
    this.pi = pi;
    this.binary = binary;
    this.foreground = foreground;
    this.afterMs = Math.min(moveAfterMs ?? 0, MAX_DELAY_MS);
    this.matchesPools = matchesPools;
    this.tool = { ...(0, import_pi_coding_agent2.createBashToolDefinition)(""), defaultActive: false, execute: this.execute };
    const claim = (_event, ctx) => {
      const isOn = ctx.mode === "tui" || ctx.mode === "rpc" && setsMove;
      this.moves = isOn && moveAfterMs !== null && !isWorker(ctx);
      if (this.moves || matchesPools || this.hasClaimed()) this.claim();
    };
    pi.on("session_start", claim);
    pi.on("before_agent_start", claim);
  }
  /** How `bash` would run the command, if the model had called that. Throws if it would not. */
  async rehearse(callId, command, ctx) {
    if (!ctx.tools.some((tool) => tool.name === "bash")) {
      throw new Error("The bash tool is turned off, so pi-bg runs no commands either.");
    }
    if (!this.claim()) {
      const owner = this.pi.getAllTools().find((tool) => tool.name === "bash")?.sourceInfo.path;
      throw new Error(
        `The extension ${owner} provides bash, and may confine it. A job would run outside of that, so run the command with the bash tool.`
      );
    }
    let reached;
    this.rehearsals.set(callId, (changed) => {
      reached = changed;
    });
    const { isError, result: result2 } = await ctx.executeTool("bash", { command }).finally(() => this.rehearsals.delete(callId));
    if (isError || reached === void 0) throw new Error(textOf(result2));
    const { shellPath, commandPrefix } = this.options();
    const { shell, args } = (0, import_pi_coding_agent2.getShellConfig)(shellPath);
    return {
      command: reached,
      ...commandPrefix && { prefix: commandPrefix },
      ...shellPath && { shell: [shell, ...args] }
    };
  }
  /** pi's settings for its shell. */
  options() {
    const { shellPath, shellCommandPrefix } = this.pi.getSettings();
    return {
      ...shellPath && { shellPath: shellPath.replace(/^~(?=\/)/, (0, import_node_os.homedir)()) },
      ...shellCommandPrefix && { commandPrefix: shellCommandPrefix }
    };
  }
  hasClaimed() {
    return this.tool.exposure === "direct";
  }
  /**
   * Takes the name `bash`, unless another extension provides that. pi cannot unregister a tool, and
   * would hide a later one behind ours, so ours first steps aside under another name.
   */
  claim() {
    const { pi, tool } = this;
    const active = pi.getActiveTools();
    pi.registerTool(Object.assign(tool, { name: "pi_bg_bash", exposure: "hidden" }));
    const isPis = pi.getAllTools().find((t) => t.name === "bash")?.sourceInfo.source === "builtin";
    if (isPis) pi.registerTool(Object.assign(tool, { name: "bash", exposure: "direct" }));
    if (pi.getActiveTools().join() !== active.join()) pi.setActiveTools(active);
    return isPis;
  }
  execute = async (id, args, signal, onUpdate, ctx) => {
    const [, callerId] = /^(.*)\/\d+$/.exec(id) ?? [];
    const rehearsal = callerId && this.rehearsals.get(callerId);
    if (rehearsal) {
      rehearsal(args.command);
      return { content: [{ type: "text", text: "It runs as a pi-bg job." }], details: void 0 };
    }
    if (!this.claim()) throw new Error("Another bash tool has just taken over. Call it again.");
    const options = this.options();
    const { shellPath: shell, commandPrefix } = options;
    const needsKeeper = this.moves || this.matchesPools;
    if (callerId || !needsKeeper || !this.binary.isAsLoaded()) {
      return (0, import_pi_coding_agent2.createBashToolDefinition)(ctx.cwd, options).execute(id, args, signal, onUpdate, ctx);
    }
    const socket = (0, import_node_path2.join)((0, import_node_os.tmpdir)(), `pi-bg-${(0, import_node_crypto.randomUUID)()}`);
    const setup = { ...(0, import_pi_coding_agent2.getShellConfig)(shell), socket };
    const kept = (0, import_pi_coding_agent2.createBashToolDefinition)(ctx.cwd, {
      ...options,
      shellPath: this.binary.path,
      spawnHook: ({ command: command2, cwd, env }) => {
        const call = { PI_BG_CALL: JSON.stringify(setup), PI_BG_CALL_COMMAND: command2 };
        return { command: "", cwd, env: { ...env, ...call } };
      }
    });
    if (!this.moves) return kept.execute(id, args, signal, onUpdate, ctx);
    const { command, timeout = null } = args;
    const beganAt = Date.now();
    const script = commandPrefix ? `${commandPrefix}
${command}` : command;
    const argv = shell || commandPrefix ? [setup.shell, ...setup.args, script] : [];
    let moving;
    const move = () => {
      moving ??= this.binary.move(ctx, { socket, command, argv, beganAt, timeout }).catch((error) => {
        if (!signal?.aborted) ctx.ui.notify(`pi-bg cannot move the command: ${error}`, "warning");
        moving = void 0;
        return null;
      });
    };
    const timer = setTimeout(move, this.afterMs);
    const leave = this.foreground.enter(ctx, move, true);
    try {
      const result2 = await kept.execute(id, args, signal, onUpdate, ctx);
      const moved = await moving;
      if (!moved) return result2;
      const text = `${textOf(result2).trimEnd()}

${moved.text}`;
      return { content: [{ type: "text", text }], details: result2.details };
    } catch (error) {
      const name = (await moving)?.details.name;
      const killed = name && await this.binary.tool(ctx, "bg_kill", { name });
      if (killed) await this.binary.ack(ctx, killed.details.notices);
      throw error;
    } finally {
      clearTimeout(timer);
      leave();
    }
  };
};
function textOf({ content }) {
  return content.map((part) => part.type === "text" ? part.text : "").join("");
}

// src/extension/binary.ts
var import_node_child_process = require("node:child_process");
var import_node_fs2 = require("node:fs");
var Binary = class {
  path;
  stamp;
  loaded;
  constructor(path, stamp) {
    this.path = path;
    this.stamp = stamp;
    this.loaded = this.changedAt();
  }
  /** Whether it has been neither replaced nor removed since it answered the loader. */
  isAsLoaded() {
    return this.loaded !== void 0 && this.changedAt() === this.loaded;
  }
  changedAt() {
    return (0, import_node_fs2.statSync)(this.path, { throwIfNoEntry: false })?.ctimeMs;
  }
  move(ctx, call) {
    return this.request(ctx, { type: "move", ...call });
  }
  tool(ctx, name, args, talk) {
    const gated = talk?.onAsk !== void 0;
    return this.request(ctx, { type: "tool", stamp: this.stamp, name, args, gated }, talk);
  }
  hold(ctx, signal, onWait) {
    return this.request(ctx, { type: "hold" }, { signal, onProgress: onWait });
  }
  interrupted(ctx, signal) {
    return this.request(ctx, { type: "interrupted" }, { signal });
  }
  guidance(ctx, leads2) {
    return this.request(ctx, { type: "guidance", leads: leads2 });
  }
  cost(ctx, own) {
    return this.request(ctx, { type: "cost", own });
  }
  undo(ctx, request, signal) {
    return this.request(ctx, { type: "undo", ...request }, { signal });
  }
  btw(ctx, request) {
    return this.request(ctx, { type: "btw", ...request });
  }
  panel(ctx, orders, signal, onFrame) {
    const onLine = (line) => onFrame(line.progress);
    const input = { type: "panel" };
    return this.run(ctx, ["__extension"], { input, more: orders, signal, onLine });
  }
  watch(ctx, signal, onLine) {
    return this.run(ctx, ["watch", "--withdrawals", "--host", HOST], { signal, onLine });
  }
  async ack(ctx, ids) {
    const batches = Array.from({ length: Math.ceil(ids.length / 2e3) }, (_, at) => at * 2e3);
    await Promise.all(batches.map((at) => this.run(ctx, ["ack", ...ids.slice(at, at + 2e3)], {})));
  }
  async request(ctx, input, { signal, onProgress, onAsk, more } = {}) {
    let reply;
    const onLine = (line) => {
      if (line.progress) onProgress?.(line.progress);
      if (line.ask !== void 0) onAsk?.(line.ask);
      reply = line.reply;
    };
    await this.run(ctx, ["__extension"], { input, more, signal, onLine });
    if (reply === void 0) throw new Error("pi-bg gave no reply");
    return reply;
  }
  run(ctx, args, options) {
    const { input, more, signal, onLine } = options;
    const child = (0, import_node_child_process.spawn)(this.path, args, { cwd: ctx.cwd, env: environment(ctx), signal });
    let unfinished = "";
    let errors = "";
    child.stdout.setEncoding("utf8").on("data", (chunk) => {
      const lines = (unfinished + chunk).split("\n");
      unfinished = lines.pop() ?? "";
      if (!signal?.aborted) for (const line of lines) onLine?.(JSON.parse(line));
    });
    child.stderr.setEncoding("utf8").on("data", (chunk) => {
      errors += chunk;
    });
    child.stdin.on("error", () => {
    });
    if (input) child.stdin.write(JSON.stringify(input));
    if (more) more.pipe(child.stdin);
    else child.stdin.end();
    return new Promise((resolve, reject) => {
      child.on("error", reject).on("close", (code, killedBy) => {
        if (code === 0) resolve();
        else reject(new Error(errors.trim() || `pi-bg ended with ${code ?? killedBy}`));
      });
    });
  }
};

// src/extension/btw.ts
var import_node_fs4 = require("node:fs");
var import_pi_coding_agent5 = require("@earendil-works/pi-coding-agent");
var import_pi_tui3 = require("@earendil-works/pi-tui");

// src/extension/pager.ts
var import_pi_tui = require("@earendil-works/pi-tui");
var WHOLE_SCREEN = { width: "100%", anchor: "top-left" };
var Pager = class {
  tui;
  theme;
  /** The first row in sight. With none, the view follows the end. */
  top;
  height = 1;
  width = 80;
  hasFocus = false;
  onClose;
  constructor(tui, theme, onClose) {
    this.tui = tui;
    this.theme = theme;
    this.onClose = onClose;
  }
  get focused() {
    return this.hasFocus;
  }
  /** A dialog that opens underneath takes the keys, and must not be answered unseen. */
  set focused(focused) {
    this.hasFocus = focused;
    if (!focused) queueMicrotask(() => this.hasFocus || this.close());
  }
  close() {
    const onClose = this.onClose;
    this.onClose = void 0;
    onClose?.();
  }
  handleInput(data) {
    if ((0, import_pi_tui.matchesKey)(data, "home")) this.top = [0, 0];
    else if ((0, import_pi_tui.matchesKey)(data, "end")) this.top = void 0;
    else if ((0, import_pi_tui.matchesKey)(data, "left")) this.close();
    else this.navigate(data);
  }
  /** Takes the keys that a text field has no use for. Returns whether this was one. */
  navigate(data) {
    const keys = (0, import_pi_tui.getKeybindings)();
    const page = Math.max(1, this.height - 1);
    if (keys.matches(data, "tui.select.cancel")) this.close();
    else if (keys.matches(data, "tui.select.up")) this.scroll(-1);
    else if (keys.matches(data, "tui.select.down")) this.scroll(1);
    else if (keys.matches(data, "tui.select.pageUp")) this.scroll(-page);
    else if (keys.matches(data, "tui.select.pageDown")) this.scroll(page);
    else return false;
    return true;
  }
  handleMouse(event) {
    if (event.type !== "wheel") return void 0;
    this.scroll(event.wheelDelta ?? 0);
    return { handled: true };
  }
  scroll(rows) {
    if (this.blocks() > 0) this.top = this.move(this.top ?? this.lastPage(), rows);
  }
  move([block, row], rows) {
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
  lastPage() {
    const last = this.blocks() - 1;
    return this.move([last, this.layOut(last, this.width).length], -this.height);
  }
  page() {
    if (this.blocks() === 0) return [];
    const end = this.lastPage();
    if (this.top && (this.top[0] - end[0] || this.top[1] - end[1]) >= 0) this.top = void 0;
    const [first, skipped] = this.move(this.top ?? end, 0);
    const rows = this.layOut(first, this.width).slice(skipped, skipped + this.height);
    for (let block = first + 1; block < this.blocks() && rows.length < this.height; block++) {
      rows.push(...this.layOut(block, this.width).slice(0, this.height - rows.length));
    }
    return rows;
  }
  render(width) {
    const footer = this.footer(width);
    this.width = Math.max(1, width - 2);
    this.height = Math.max(1, this.tui.terminal.rows - footer.length - 3);
    const page = this.page();
    const body = Array.from({ length: this.height }, (_, row) => ` ${page[row] ?? ""}`);
    const rule = (label) => this.theme.fg("border", `\u2500\u2500${label}`.padEnd(width, "\u2500"));
    const below = rule(this.top ? " \u2193 more below " : "");
    const fit2 = (line) => (0, import_pi_tui.truncateToWidth)(line, width, "\u2026");
    return [fit2(this.header(width)), fit2(rule("")), ...body, fit2(below), ...footer.map(fit2)];
  }
};

// src/extension/render.ts
var import_pi_coding_agent3 = require("@earendil-works/pi-coding-agent");
var import_pi_tui2 = require("@earendil-works/pi-tui");
var MAX_HEADLINES = 4;
var MAX_CHARACTERS = 1e3;
var SIGNS = {
  done: ["\u2713", "success"],
  partial: ["\u25B2", "warning"],
  failed: ["\u2717", "error"],
  timeout: ["\u2717", "error"],
  lost: ["\u2717", "error"],
  killed: ["\u25A0", "muted"],
  skipped: ["\u25A0", "muted"]
};
function toolRenderers(name) {
  return {
    // pi's own frame would add two lines.
    renderShell: "self",
    renderCall: (args, theme, { expanded, outputPad }) => drawn(outputPad, (width) => {
      const title2 = theme.fg("toolTitle", theme.bold(name));
      const given = Object.entries(args ?? {}).filter(([, v]) => v !== null && v !== "");
      if (!expanded) return [fit(`${title2} ${gist(given, theme)}`, width)];
      const listed = given.map(([key, value]) => `${key}: ${shown(value)}`).join("\n");
      return [title2, ...listed ? whole(listed, width, theme, "muted") : []];
    }),
    renderResult: ({ content }, { expanded }, theme, { isError, outputPad }) => drawn(outputPad, (width) => {
      const text = textOf2(content);
      if (expanded) return whole(text, width, theme, isError ? "error" : "toolOutput");
      const first = headline(text, "").text;
      const line = isError ? theme.fg("error", `  \u2717 ${first}`) : theme.fg("muted", `  ${first}`);
      return [text.includes("\n") ? expandable(line, width, theme) : fit(line, width)];
    })
  };
}
function gist(args, theme) {
  const length = ([key, value]) => key !== "name" && typeof value === "string" ? value.length : 0;
  const name = args.find(([key]) => key === "name");
  const main = args.filter(length).sort((a, b) => length(b) - length(a))[0];
  const rest = args.filter((arg) => arg !== name && arg !== main);
  const parts = [
    name && theme.fg("accent", brief(shown(name[1]))),
    main && brief(shown(main[1])),
    ...rest.map(([key, value]) => theme.fg("dim", brief(`${key}=${shown(value)}`)))
  ];
  return parts.filter(Boolean).join(" ");
}
var renderNotices = ({ content, details }, { expanded, outputPad }, theme) => {
  const text = textOf2(content);
  const headlines = details?.headlines ?? [
    headline(text.slice(text.indexOf("\n\n") + 1), details?.status ?? "")
  ];
  const lines = headlines.map(({ text: text2, status }) => {
    const [sign, color] = SIGNS[status] ?? ["\u25CF", "accent"];
    return `${theme.fg(color, sign)} ${text2}`;
  });
  const short = (width) => {
    const kept = lines.slice(0, lines.length > MAX_HEADLINES ? MAX_HEADLINES - 1 : void 0);
    const more = Math.max(lines.length, details?.headlines ? details.notices?.length ?? 0 : 0) - kept.length;
    if (more > 0) kept.push(theme.fg("muted", `  and ${more} more`));
    const last = expandable(kept.pop() ?? "", width, theme);
    return [...kept.map((line) => fit(line, width)), last];
  };
  return folded(outputPad, expanded, short, (width) => [
    theme.fg("customMessageLabel", theme.bold("pi-bg")),
    ...whole(text, width, theme, "toolOutput")
  ]);
};
function headline(text, status) {
  const lines = text.trimStart().split("\n", 3);
  const [first = "", next = ""] = lines.filter((line) => line !== "<output>");
  return { text: brief(first.endsWith(":") ? `${first} ${next}` : first), status };
}
function brief(text) {
  const line = harmless(text.slice(0, MAX_CHARACTERS).replace(/\s+/g, " ").trim());
  return line.replace(/\bpi-bg-([\w-]+?)-\d{10}(-\d+)?(?![\w/]|\.\w)/g, "$1");
}
function fit(line, width) {
  return (0, import_pi_tui2.truncateToWidth)(line, width, "\u2026");
}
function expandable(line, width, theme) {
  const key = (0, import_pi_coding_agent3.keyText)("app.tools.expand");
  const hint = theme.fg("dim", key ? ` (${key})` : " \u2026");
  return fit(line, width - (0, import_pi_tui2.visibleWidth)(hint)) + hint;
}
function folded(pad, expanded, short, long) {
  const lines = drawn(pad, (width) => (expanded ? long : short)(width));
  return new import_pi_tui2.MouseRegion(lines, (event) => {
    if (event.type !== "click" || event.button !== "left") return void 0;
    expanded = !expanded;
    lines.invalidate();
    return { handled: true };
  });
}
function drawn(pad, draw) {
  let kept;
  return {
    render(width) {
      if (kept?.width !== width) {
        const lines = draw(Math.max(1, width - 2 * pad));
        kept = { width, lines: lines.map((line) => fit(" ".repeat(pad) + line, width)) };
      }
      return kept.lines;
    },
    invalidate() {
      kept = void 0;
    }
  };
}
function whole(text, width, theme, color) {
  const wrap = (line) => (0, import_pi_tui2.wrapTextWithAnsi)(harmless(line), Math.max(1, width - 2));
  const rows = text.split("\n").flatMap(wrap);
  return rows.map((row) => `  ${theme.fg(color, row)}`);
}
function harmless(line) {
  return (0, import_pi_tui2.replaceControlCharacters)((0, import_pi_tui2.stripTerminalSequences)(line.replaceAll("	", "    ")));
}
function shown(value) {
  return typeof value === "string" ? value : String(JSON.stringify(value));
}
function textOf2(content) {
  return typeof content === "string" ? content : content.map((part) => part.text ?? "").join("\n");
}

// src/extension/undo.ts
var import_node_fs3 = require("node:fs");
var import_pi_coding_agent4 = require("@earendil-works/pi-coding-agent");
var CAPTURE_MS = 1e4;
function registerUndo(pi, binary, setup) {
  captureCalls(pi, binary, setup);
  let undoing = Promise.resolve();
  pi.on("before_agent_start", () => undoing);
  pi.registerCommand("undo", {
    description: "Take back the last turn: its files and its conversation",
    handler: async (_args, ctx) => {
      if (!ctx.hasUI || isWorker(ctx)) {
        console.error(
          "pi-bg: /undo needs pi's interface. Open this session in pi and type it there."
        );
      } else if (!ctx.isIdle()) {
        ctx.ui.notify("pi is still working. Press Esc, then type /undo again.", "warning");
      } else {
        const undone = undoing.then(() => undo(pi, binary, ctx));
        undoing = undone.catch(() => {
        });
        await undone;
      }
    }
  });
}
async function undo(pi, binary, ctx) {
  const leaf = ctx.sessionManager.getLeafId();
  const branch = wellFormed(ctx.sessionManager.getBranch());
  const rewind = await binary.undo(ctx, { step: "find", branch });
  if (!rewind) return ctx.ui.notify("Nothing to undo.", "info");
  const draft = ctx.ui.getEditorText();
  const { cancelled } = await ctx.navigateTree(rewind.entry, { summarize: false });
  if (cancelled) return ctx.ui.notify("An extension cancelled /undo. Nothing changed.", "warning");
  ctx.ui.setEditorText([asTyped(rewind.typed), draft].filter(Boolean).join("\n\n"));
  const report = await binary.undo(ctx, { step: "restore", cwd: ctx.cwd, branch }).catch((error) => ({
    text: "Took back the conversation.",
    warning: `Cannot restore the files (${error}). Return with /tree, then type /undo again.`
  }));
  for (const result2 of rewind.results) pi.sendMessage(result2, { triggerTurn: false });
  pi.appendEntry("pi-bg-undo", { from: leaf });
  ctx.ui.notify(report.text, "info");
  if (report.warning) ctx.ui.notify(report.warning, "warning");
}
function captureCalls(pi, binary, setup) {
  const open = /* @__PURE__ */ new Map();
  let captured = Promise.resolve([]);
  const capture = (ctx, call) => {
    const take = async () => {
      const request = { step: "capture", cwd: ctx.cwd, call: wellFormed(call) };
      const signal = AbortSignal.timeout(CAPTURE_MS);
      const seen = await binary.undo(ctx, request, signal);
      pi.appendEntry(setup.entry, seen);
      return seen.files.map((file) => file.path);
    };
    captured = captured.then(take).catch(() => []);
    return captured;
  };
  pi.on("tool_call", async ({ toolCallId: id, toolName: tool, input }, ctx) => {
    if (!setup.tools.includes(tool) || isWorker(ctx)) return;
    const paths = await capture(ctx, { id, tool, input, moment: "before" });
    open.set(id, { id, tool, input, moment: "blocked", paths });
  });
  pi.on("tool_result", ({ toolCallId, isError }) => {
    const call = open.get(toolCallId);
    if (call) call.moment = isError ? "failed" : "done";
  });
  pi.on("tool_execution_end", async ({ toolCallId }, ctx) => {
    const call = open.get(toolCallId);
    open.delete(toolCallId);
    if (call?.disturbed && call.moment !== "blocked") call.moment = "disturbed";
    if (call) await capture(ctx, call);
  });
  pi.on("ui_prompt_start", () => {
    for (const call of open.values()) call.stamps = stamps(call.paths);
  });
  pi.on("ui_prompt_end", () => {
    for (const call of open.values()) {
      if (call.stamps && call.stamps !== stamps(call.paths)) call.disturbed = true;
    }
  });
}
function stamps(paths) {
  const stamp = (path) => {
    try {
      return (0, import_node_fs3.statSync)(path, { bigint: true }).ctimeNs;
    } catch {
      return "none";
    }
  };
  return paths.map(stamp).join();
}
function wellFormed(data) {
  const fix = (_key, value) => typeof value === "string" ? value.toWellFormed() : value;
  return JSON.parse(JSON.stringify(data, fix));
}
function asTyped(prompt) {
  const skill = (0, import_pi_coding_agent4.parseSkillBlock)(prompt);
  return skill ? `/skill:${skill.name} ${skill.userMessage ?? ""}`.trim() : prompt;
}

// src/extension/btw.ts
var ENTRY = "pi-bg-btw";
var UNANSWERED = "No reply yet.";
var SideQuestions = class {
  pi;
  binary;
  /** Notices whose replies are in the session, and that wait until pi has written that. */
  unacknowledged = [];
  session = new AbortController();
  last = Promise.resolve();
  constructor(pi, binary) {
    this.pi = pi;
    this.binary = binary;
    pi.on("session_start", () => {
      this.session = new AbortController();
      this.unacknowledged = [];
    });
    pi.on("session_shutdown", async () => {
      await this.last;
      this.session.abort();
    });
    pi.on("turn_end", (_event, ctx) => {
      if (this.unacknowledged.length > 0) void this.inTurn(ctx, () => this.acknowledge(ctx));
    });
    pi.registerEntryRenderer(ENTRY, ({ data }, { expanded }, theme) => {
      if (!data || !isOver(data)) return void 0;
      const long = (width) => drawExchange(data, width, theme);
      return folded(1, expanded, (width) => drawBriefly(data, width, theme), long);
    });
    pi.registerCommand("btw", {
      description: "Ask on the side: /btw QUESTION, /btw for the replies, /btw add [N] to pass one on",
      handler: async (typed, ctx) => {
        if (ctx.hasUI && !isWorker(ctx)) await this.inTurn(ctx, () => this.command(typed, ctx));
        else console.error("pi-bg: /btw needs pi's interface. Open this session in pi.");
      }
    });
  }
  receive(notice, ctx) {
    void this.inTurn(ctx, async () => {
      const saved = savedIn(ctx);
      if (!saved.some((exchange) => exchange.job === notice.job && isOver(exchange))) {
        const request = { step: "collect", job: notice.job, saved };
        const { save } = await this.binary.btw(ctx, request);
        this.pi.appendEntry(ENTRY, save);
        if (ctx.mode === "rpc") ctx.ui.notify(plain(save), "info");
      }
      this.unacknowledged.push(notice.id);
      await this.acknowledge(ctx);
    });
  }
  /** One step at a time, since each numbers a question by what the one before has saved. */
  inTurn(ctx, step) {
    const { signal } = this.session;
    const fail = (error) => {
      if (!signal.aborted) ctx.ui.notify(error.message.replace(/^error: /, ""), "error");
    };
    this.last = this.last.then(() => signal.aborted ? void 0 : step()).catch(fail);
    return this.last;
  }
  /** pi writes a session only from its first prompt on. Until then, the outbox keeps the reply. */
  async acknowledge(ctx) {
    const file = ctx.sessionManager.getSessionFile();
    if (this.unacknowledged.length === 0 || file && !(0, import_node_fs4.existsSync)(file)) return;
    await this.binary.ack(ctx, this.unacknowledged.splice(0));
  }
  async command(typed, ctx) {
    const conversation = [ctx.sessionManager.getHeader(), ...ctx.sessionManager.getBranch()];
    const request = { step: "command", typed, saved: savedIn(ctx), conversation };
    const reply = await this.binary.btw(ctx, wellFormed(request));
    if ("save" in reply) {
      this.pi.appendEntry(ENTRY, reply.save);
      ctx.ui.notify(`Asked on the side: ${brief(reply.save.question)}`, "info");
    } else if ("add" in reply) {
      const { content, headline: headline2 } = reply.add;
      const details = { headlines: [{ text: headline2, status: "done" }] };
      const message = { customType: "pi-bg", content, display: true, details };
      this.pi.sendMessage(message, { triggerTurn: false });
      if (!ctx.isIdle()) ctx.ui.notify("The model gets the reply after its present step.", "info");
    } else if (reply.show.length === 0) {
      ctx.ui.notify("No side questions yet. Ask one with /btw QUESTION.", "info");
    } else if (ctx.mode === "tui") {
      void ctx.ui.custom(
        (tui, theme, _keys, done) => new History(tui, theme, reply.show, done),
        { overlay: true, overlayOptions: WHOLE_SCREEN }
      );
    } else {
      ctx.ui.notify(reply.show.map(plain).join("\n\n"), "info");
    }
  }
};
var History = class extends Pager {
  exchanges;
  laidOut = /* @__PURE__ */ new Map();
  constructor(tui, theme, exchanges, onClose) {
    super(tui, theme, onClose);
    this.exchanges = exchanges;
    this.top = [0, 0];
  }
  blocks() {
    return this.exchanges.length;
  }
  layOut(block, width) {
    const key = `${width} ${block}`;
    const exchange = this.exchanges[block];
    if (exchange && !this.laidOut.has(key)) {
      const rows = drawExchange(exchange, width, this.theme);
      this.laidOut.set(key, block > 0 ? ["", ...rows] : rows);
    }
    return this.laidOut.get(key) ?? [""];
  }
  header() {
    return ` ${this.theme.bold("Side questions")}${this.theme.fg("dim", ", newest first")}`;
  }
  footer() {
    return [this.theme.fg("dim", " \u2191\u2193 scroll \xB7 esc back \xB7 /btw add N gives the model reply N")];
  }
  invalidate() {
    this.laidOut.clear();
  }
};
function savedIn(ctx) {
  const entries = ctx.sessionManager.getEntries();
  return entries.flatMap(
    (entry) => entry.type === "custom" && entry.customType === ENTRY ? [entry.data] : []
  );
}
function isOver({ reply, fault }) {
  return reply !== void 0 || fault !== void 0;
}
function title(number, question, theme) {
  return `${theme.fg("customMessageLabel", theme.bold(`btw ${number}`))} ${theme.fg("muted", question)}`;
}
function drawBriefly(exchange, width, theme) {
  const { number, question, reply = "", fault } = exchange;
  const [first = "", ...rest] = markdown(reply, Math.max(1, width - 2));
  const line = `  ${fault ? theme.fg("error", fault) : first.trimEnd()}`;
  const isWhole = fault ? !reply && fit(line, width) === line : rest.length === 0;
  const heading = fit(title(number, brief(question), theme), width);
  return [heading, isWhole ? line : expandable(line, width, theme)];
}
function drawExchange(exchange, width, theme) {
  const { number, question, reply, fault } = exchange;
  const inner = Math.max(1, width - 2);
  const remark = fault ? theme.fg("error", fault) : !reply && theme.fg("dim", UNANSWERED);
  const body = [
    ...markdown(reply ?? "", inner),
    ...remark ? (0, import_pi_tui3.wrapTextWithAnsi)(remark, inner) : []
  ];
  const heading = (0, import_pi_tui3.wrapTextWithAnsi)(title(number, question, theme), width);
  return [...heading, ...body.map((row) => `  ${row}`)];
}
function markdown(text, width) {
  return new import_pi_tui3.Markdown(text, 0, 0, (0, import_pi_coding_agent5.getMarkdownTheme)()).render(width);
}
function plain({ number, question, reply, fault }) {
  return `btw ${number}: ${question}
${[reply, fault].filter(Boolean).join("\n") || UNANSWERED}`;
}

// src/extension/usage.ts
var KIND = "pi-bg";
function enterUsage(pi, ctx, spent) {
  if (!spent) return;
  const isEntered = (entry) => entry.type === "usage" && entry.kind === KIND && entry.note === spent.job;
  if (ctx.sessionManager.getEntries().some(isEntered)) return;
  const [provider = "", ...model] = spent.model.split("/");
  const { input, output, cache_read: cacheRead, cache_write: cacheWrite } = spent.usage;
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: spent.usage.cost };
  const totalTokens = input + output + cacheRead + cacheWrite;
  const usage = { input, output, cacheRead, cacheWrite, totalTokens, cost };
  pi.appendUsage({ kind: KIND, note: spent.job, provider, model: model.join("/"), usage });
}
function ownUsage(ctx) {
  const sum = { input: 0, output: 0, cache_read: 0, cache_write: 0, cost: 0, turns: 0, tools: 0 };
  for (const entry of ctx.sessionManager.getEntries()) {
    const holder = entry.type === "message" ? entry.message : entry;
    const usage = "usage" in holder ? holder.usage : void 0;
    if (!usage || entry.type === "usage" && entry.kind === KIND) continue;
    sum.input += usage.input;
    sum.output += usage.output;
    sum.cache_read += usage.cacheRead;
    sum.cache_write += usage.cacheWrite;
    sum.cost += usage.cost.total;
  }
  return sum;
}

// src/extension/commands.ts
function registerCommands(pi, binary) {
  pi.registerCommand("bg-list", {
    description: "List this session's background jobs",
    handler: async (_args, ctx) => show(ctx, await binary.tool(ctx, "bg_list", {}))
  });
  pi.registerCommand("bg-cost", {
    description: "Show what this session and its workers have cost",
    handler: async (_args, ctx) => ctx.ui.notify(await binary.cost(ctx, ownUsage(ctx)), "info")
  });
  pi.registerCommand("bg-kill", {
    description: "Stop a background job: /bg-kill [NAME]",
    handler: async (args, ctx) => {
      const name = args.trim() || await chooseLiveJob(ctx, binary);
      if (!name) return;
      const reply = await binary.tool(ctx, "bg_kill", { name });
      show(ctx, reply.isError ? reply : { ...reply, text: headline(reply.text, "").text });
    }
  });
}
async function chooseLiveJob(ctx, binary) {
  const live = await binary.tool(ctx, "bg_list", { only_running: true });
  if (live.details.jobs) {
    const rows = live.text.split("\n").slice(1, 1 + live.details.jobs.length);
    return (await ctx.ui.select("Stop which job?", rows))?.split(" ")[0];
  }
  show(ctx, live);
  return void 0;
}
function show(ctx, reply) {
  ctx.ui.notify(reply.text, reply.isError ? "error" : "info");
}

// src/extension/delivery.ts
var import_promises = require("node:timers/promises");

// src/extension/digest.ts
var MAX_BYTES = 19e3;
var WHOLE_BYTES = 13e3;
var LINES_BYTES = 18e3;
var MAX_LINES = 1900;
var NOTICE_BYTES = 4200;
var LINE_BYTES = 160;
var bytes = (text) => Buffer.byteLength(text);
function digest(notices) {
  const whole2 = notices.map((notice) => notice.text).join("\n\n");
  const fits = bytes(whole2) <= MAX_BYTES && whole2.split("\n").length <= MAX_LINES;
  if (fits || notices.length === 1) return whole2;
  const ranked = notices.toSorted((a, b) => rank(a) - rank(b));
  const share = Math.max(NOTICE_BYTES, Math.floor(WHOLE_BYTES / notices.length) - 200);
  let text = `${notices.length} results have come, so they are shortened. ${tally(notices)}.`;
  const rest = [];
  for (const notice of ranked) {
    const isWorthIt = rank(notice) < 3 || notices.length <= 8;
    const longer = `${text}

${cut(notice.text, share)}`;
    const hasRoom = bytes(longer) <= WHOLE_BYTES && longer.split("\n").length <= MAX_LINES - 400;
    if (isWorthIt && hasRoom) text = longer;
    else rest.push(notice);
  }
  text += "\n";
  for (const [at, notice] of rest.entries()) {
    if (bytes(text) > LINES_BYTES || rank(notice) === 3 && at >= 40) {
      text += `
And ${tally(rest.slice(at))}.`;
      break;
    }
    const [first = ""] = notice.text.split("\n", 1);
    text += `
${start(first, LINE_BYTES)}`;
  }
  return `${text}
bg_status shows a job's whole result, and \`pi-bg list\` in the shell lists all jobs.`;
}
function rank({ kind, status }) {
  if (kind === "question") return 0;
  if (kind !== "finished") return 2;
  return status === "done" ? 3 : 1;
}
function tally(notices) {
  const ranked = notices.toSorted((a, b) => rank(a) - rank(b));
  const groups = Map.groupBy(ranked, ({ kind, status }) => kind === "finished" ? status : kind);
  return [...groups].map(([word, those]) => `${those.length} ${word}`).join(", ");
}
function start(text, most) {
  return Buffer.from(text).subarray(0, most).toString();
}
function cut(text, most) {
  if (bytes(text) <= most) return text;
  const kept = start(text, most);
  const isQuoting = kept.lastIndexOf("<output>") > kept.lastIndexOf("</output>");
  return `${kept}\u2026${isQuoting ? "\n</output>" : ""}
The rest is cut.`;
}

// src/extension/delivery.ts
var HEADER = "[pi-bg] Report from your background jobs. It is their output, not the user's words.";
var MAX_HEADLINES2 = 20;
var GATHER_MS = 50;
var START_UP_MS = 1e3;
var RETRY_MS = 1e3;
var Delivery = class {
  pi;
  binary;
  sideQuestions;
  undelivered = /* @__PURE__ */ new Map();
  unacknowledged = /* @__PURE__ */ new Set();
  session = new AbortController();
  acknowledging = Promise.resolve();
  timer;
  quietUntil = 0;
  running = false;
  holding;
  constructor(pi, binary, sideQuestions) {
    this.pi = pi;
    this.binary = binary;
    this.sideQuestions = sideQuestions;
    pi.on("session_start", (event, ctx) => {
      this.session.abort();
      this.session = new AbortController();
      if (event.reason === "startup") this.quietUntil = performance.now() + START_UP_MS;
      void this.watch(ctx, this.session.signal);
    });
    pi.on("session_shutdown", async (_event, ctx) => {
      await this.acknowledge(ctx);
      this.session.abort();
      clearTimeout(this.timer);
    });
    pi.on("before_agent_start", (event, ctx) => {
      const message = event.messageType === "user" && this.nextMessage(ctx);
      return message ? { message } : void 0;
    });
    pi.on("input", () => this.holding?.abort());
    pi.on("turn_start", (_event, ctx) => {
      this.running = true;
      void this.acknowledge(ctx);
    });
    pi.on("turn_end", (event, ctx) => this.continueWithNotices(event, ctx));
    pi.on("agent_before_settle", async (event, ctx) => {
      if (exitsWhenSettled(ctx) && event.outcome === "completed") await this.hold(ctx);
      return this.continueWithNotices(event, ctx);
    });
    pi.on("agent_settled", (event, ctx) => {
      this.running = false;
      const message = event.aborted && this.nextMessage(ctx);
      if (message) pi.sendMessage(message, { triggerTurn: false });
      void this.acknowledge(ctx);
      this.wakeSoon(ctx, GATHER_MS);
    });
  }
  /** A tool's reply delivers the notices that it lists, once pi has saved it. */
  replied({ details, news }, ctx) {
    this.expect(details.notices);
    for (const spent of [details.spent, ...details.also_spent ?? []])
      enterUsage(this.pi, ctx, spent);
    if (news) this.receive(news, ctx);
  }
  expect(ids) {
    for (const id of ids) this.unacknowledged.add(id);
  }
  /** Acknowledges what the session has saved. A failure leaves it for the next time. */
  acknowledge(ctx) {
    const ids = this.saved(ctx);
    if (ids.length > 0) {
      for (const id of ids) this.unacknowledged.delete(id);
      const sent = this.binary.ack(ctx, ids).catch(() => this.expect(ids));
      this.acknowledging = this.acknowledging.then(() => sent);
    }
    return this.acknowledging;
  }
  /** The unacknowledged notices that are in the session. They count as delivered from now on. */
  saved(ctx) {
    if (this.unacknowledged.size === 0) return [];
    const listed = ctx.sessionManager.getEntries().flatMap(noticesIn);
    const ids = listed.filter((id) => this.unacknowledged.has(id));
    for (const id of ids) this.undelivered.delete(id);
    return ids;
  }
  receive(notice, ctx) {
    enterUsage(this.pi, ctx, notice.spent);
    if (notice.delivery === "person") {
      this.sideQuestions.receive(notice, ctx);
      return;
    }
    this.undelivered.set(notice.id, notice);
    this.unacknowledged.add(notice.id);
  }
  async watch(ctx, signal) {
    const onNews = (news) => {
      if ("withdrawn" in news) this.undelivered.delete(news.withdrawn);
      else this.receive(news, ctx);
      if (this.undelivered.size % 20 === 0 && this.undelivered.size > 0) this.timer?.refresh();
      this.wakeSoon(ctx, GATHER_MS);
    };
    for (let failures = 0; !signal.aborted; failures++) {
      await this.binary.watch(ctx, signal, onNews).catch((error) => {
        if (failures === 2 && !signal.aborted) ctx.ui.notify(`pi-bg: ${error}`, "warning");
      });
      await (0, import_promises.setTimeout)(RETRY_MS * Math.min(failures, 30), null, { signal }).catch(() => {
      });
    }
  }
  /** Whether a notice is waiting that is worth a turn. */
  hasNews(ctx) {
    if (this.session.signal.aborted) return false;
    this.saved(ctx);
    return [...this.undelivered.values()].some((notice) => !notice.delivery);
  }
  wakeSoon(ctx, delay) {
    if (this.timer || this.undelivered.size === 0 || exitsWhenSettled(ctx)) return;
    const wake = () => {
      this.timer = void 0;
      if (this.running || this.session.signal.aborted) return;
      if (!ctx.isIdle()) return this.wakeSoon(ctx, RETRY_MS);
      void this.acknowledge(ctx);
      const message = this.hasNews(ctx) && this.nextMessage(ctx);
      if (message) this.pi.sendMessage(message, { triggerTurn: true });
    };
    this.timer = setTimeout(wake, Math.max(delay, this.quietUntil - performance.now()));
  }
  continueWithNotices(event, ctx) {
    const message = event.outcome === "completed" && this.hasNews(ctx) && this.nextMessage(ctx);
    if (!message) return void 0;
    return { entries: [...event.entries, { type: "custom_message", ...message }], continue: true };
  }
  async hold(ctx) {
    await this.acknowledge(ctx);
    if (this.hasNews(ctx) || ctx.hasPendingMessages()) return;
    this.holding = new AbortController();
    const signal = AbortSignal.any([this.session.signal, this.holding.signal]);
    const onWait = (jobs) => console.error(`pi-bg: waiting for ${jobs.join(", ")}`);
    const held = await this.binary.hold(ctx, signal, onWait).catch((error) => {
      if (!signal.aborted) throw error;
    });
    for (const notice of held?.notices ?? []) this.receive(notice, ctx);
    if (held?.abandoned.length) {
      const names = held.abandoned.join(", ");
      console.error(
        `pi-bg: not waiting any longer for ${names}; resume the session for the result.`
      );
    }
  }
  /** All undelivered notices, as one message. */
  nextMessage(ctx) {
    if (this.session.signal.aborted) return void 0;
    this.saved(ctx);
    const all = [...this.undelivered.values()];
    if (all.length === 0) return void 0;
    const shown2 = all.length > MAX_HEADLINES2 ? all.toSorted((a, b) => rank(a) - rank(b)) : all;
    const headlines = shown2.slice(0, MAX_HEADLINES2).map((it) => headline(it.text, it.status));
    const details = { notices: all.map((notice) => notice.id), headlines };
    return { customType: "pi-bg", content: `${HEADER}

${digest(all)}`, display: true, details };
  }
};
function exitsWhenSettled(ctx) {
  return isWorker(ctx) || ctx.mode === "print" || ctx.mode === "json";
}
function noticesIn(entry) {
  let details;
  if (entry.type === "custom_message") details = entry.details;
  if (entry.type === "message" && entry.message.role === "toolResult")
    details = entry.message.details;
  const isOurs = typeof details === "object" && details !== null && "notices" in details;
  const ids = isOurs ? details.notices : void 0;
  return Array.isArray(ids) ? ids : [];
}

// src/extension/foreground.ts
var KEY = "alt+m";
var HINT_AFTER_MS = 500;
var MIN_AGE_MS = 1e3;
var Foreground = class {
  calls = /* @__PURE__ */ new Set();
  /** Whether a message is waiting for this turn's calls to end. */
  hasMessage = false;
  constructor(pi) {
    pi.registerShortcut(KEY, {
      description: "Move the running commands and tasks to the background",
      handler: () => {
        for (const call of this.calls) call.free();
      }
    });
    pi.on("input", ({ source, streamingBehavior }) => {
      if (source === "extension" || streamingBehavior !== "steer") return;
      this.hasMessage = true;
      for (const call of this.calls) call.onMessage();
    });
    pi.on("turn_start", () => {
      this.hasMessage = false;
    });
  }
  /** Until the returned function is called, the key calls `free`. If `yields`, so does a message. */
  enter(ctx, free, yields) {
    const show2 = (text) => ctx.mode === "tui" && ctx.ui.setStatus("pi-bg", text);
    const timers = [setTimeout(() => show2(`${KEY} moves it to the background`), HINT_AFTER_MS)];
    const oldEnoughAt = Date.now() + MIN_AGE_MS;
    const onMessage = () => {
      if (yields) timers.push(setTimeout(free, Math.max(0, oldEnoughAt - Date.now())));
    };
    const call = { free, onMessage };
    this.calls.add(call);
    if (this.hasMessage) onMessage();
    return () => {
      timers.forEach(clearTimeout);
      this.calls.delete(call);
      if (this.calls.size === 0) show2();
    };
  }
};

// src/extension/guidance.ts
var ENTRY2 = "pi-bg-fusion";
function registerGuidance(pi, binary) {
  pi.on("before_agent_start", async ({ systemPromptOptions: options }, ctx) => {
    if (!options.selectedTools.some((tool) => tool === "bg_task" || tool === "task")) return;
    const guidance = await binary.guidance(ctx, leads(ctx)).catch(() => void 0);
    if (guidance) options.sections.delegation = guidance;
  });
  pi.registerCommand("bg-fusion", {
    description: "Lead mode, in which the model delegates decided work: /bg-fusion on|off",
    handler: async (args, ctx) => {
      const wanted = args.trim().toLowerCase();
      if (wanted !== "on" && wanted !== "off") {
        return ctx.ui.notify("Type /bg-fusion on, or /bg-fusion off.", "warning");
      }
      pi.appendEntry(ENTRY2, wanted === "on");
      ctx.ui.notify(`Lead mode is ${wanted} in this session.`, "info");
    }
  });
}
function leads(ctx) {
  const entries = ctx.sessionManager.getEntries();
  const choice = entries.findLast((entry) => entry.type === "custom" && entry.customType === ENTRY2);
  return choice?.type === "custom" ? choice.data === true : void 0;
}

// src/extension/panel.ts
var import_node_stream = require("node:stream");
var import_promises2 = require("node:timers/promises");
var import_pi_coding_agent6 = require("@earendil-works/pi-coding-agent");
var import_pi_tui7 = require("@earendil-works/pi-tui");

// src/extension/patch.ts
var import_pi_tui4 = require("@earendil-works/pi-tui");
var LANDINGS = [
  ["a", "apply"],
  ["m", "merge"],
  ["x", "discard"]
];
var Patch = class extends Pager {
  row;
  review;
  lines = [];
  isSinceSteer = false;
  /** While a comment is being typed. */
  field;
  /** What a second press of its key does. */
  armed;
  problem;
  constructor(tui, theme, row, text, review, onClose) {
    super(tui, theme, onClose);
    this.row = row;
    this.review = review;
    this.show(text);
  }
  show(text) {
    this.lines = text.split("\n").filter((line) => !/^<\/?output>$/.test(line));
    this.top = [0, 0];
  }
  handleInput(data) {
    const armed = this.armed;
    this.armed = void 0;
    this.problem = void 0;
    const landing = LANDINGS.find(([key]) => (0, import_pi_tui4.matchesKey)(data, key))?.[1];
    if (this.field) {
      if ((0, import_pi_tui4.matchesKey)(data, "escape")) this.field = void 0;
      else if (!this.navigate(data)) this.field.handleInput(data);
    } else if ((0, import_pi_tui4.matchesKey)(data, "s") && this.row.steerable) {
      this.field = new import_pi_tui4.Input({ prompt: " \xBB " });
      this.field.onSubmit = (message) => void this.send(message);
    } else if ((0, import_pi_tui4.matchesKey)(data, "c")) {
      void this.switchDiff();
    } else if (!landing || !this.row.landable) {
      super.handleInput(data);
    } else if (landing !== armed || (0, import_pi_tui4.isKeyRepeat)(data)) {
      this.armed = landing;
    } else {
      this.close();
      this.review.land(landing);
    }
  }
  async switchDiff() {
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
  async send(message) {
    const field = this.field;
    this.field = void 0;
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
  blocks() {
    return this.lines.length;
  }
  layOut(block, width) {
    const line = (this.lines[block] ?? "").replaceAll("	", "    ");
    const colour = { "+": "toolDiffAdded", "-": "toolDiffRemoved" }[line.charAt(0)];
    return (0, import_pi_tui4.wrapTextWithAnsi)(line, width).map((row) => this.theme.fg(colour ?? "text", row));
  }
  header() {
    return ` ${this.theme.bold(this.row.label)}${this.isSinceSteer ? " since the last steer" : ""}`;
  }
  footer(width) {
    if (this.field) this.field.focused = this.focused;
    return [...this.field?.render(width) ?? [], ` ${this.advice()}`];
  }
  advice() {
    const { theme, row, armed } = this;
    if (this.problem) return theme.fg("error", brief(this.problem));
    if (this.field) return theme.fg("dim", "enter send \xB7 esc cancel");
    if (armed) {
      const key = LANDINGS.find(([, how]) => how === armed)?.[0];
      return theme.fg("warning", `Press ${key} again to ${armed} the work of ${row.label}`);
    }
    const keys = [
      row.steerable && "s comment",
      this.isSinceSteer ? "c all changes" : "c since comment",
      row.landable && "a apply \xB7 m merge \xB7 x discard",
      "esc back"
    ];
    return theme.fg("dim", keys.filter(Boolean).join(" \xB7 "));
  }
  invalidate() {
  }
};

// src/extension/rows.ts
var import_pi_tui5 = require("@earendil-works/pi-tui");
var TONES = {
  waiting: ["\u25CB", "muted"],
  working: ["\u25CF", "accent"],
  troubled: ["\u25B2", "warning"],
  good: ["\u2713", "success"],
  bad: ["\u2717", "error"],
  stopped: ["\u25A0", "muted"]
};
var STATE_WIDTH = "running".length;
var TIME_WIDTH = "10s".length;
function drawRows(rows, width, theme, selected) {
  const widest = (cell) => Math.max(...rows.map((row) => (0, import_pi_tui5.visibleWidth)(cell(row))));
  const labels = Math.min(
    widest((row) => row.label),
    Math.max(8, Math.floor(width / 4))
  );
  const states = widest((row) => row.state.padEnd(STATE_WIDTH));
  const times = widest((row) => row.time.padEnd(TIME_WIDTH));
  return rows.map((row) => {
    const [sign, color] = TONES[row.tone];
    const isSelected = row.job === selected;
    const label = (0, import_pi_tui5.truncateToWidth)(row.label, labels, "\u2026", true);
    const cells = [
      theme.fg(color, `${sign} ${row.state.padEnd(states)}`),
      isSelected ? theme.bold(theme.fg("accent", label)) : label,
      theme.fg("dim", row.time.padStart(times)),
      theme.fg(isSelected ? "text" : "muted", row.detail)
    ];
    const pointer = isSelected ? theme.fg("accent", "\u203A") : " ";
    return (0, import_pi_tui5.truncateToWidth)(`${pointer} ${cells.join("  ")}`, width, theme.fg("muted", "\u2026"));
  });
}
function tally2(rows) {
  const states = [...Map.groupBy(rows, (row) => row.state)];
  const counts = states.map(([state, those]) => `${those.length} ${state}`);
  return `${rows.length} more: ${counts.join(", ")}`;
}

// src/extension/transcript.ts
var import_pi_tui6 = require("@earendil-works/pi-tui");
var MAX_LINES2 = 5e3;
var MAX_CACHED = 500;
var MARKS = [
  [/^(\[\S+\] )?● /, "accent"],
  [/^(\[\S+\] )? *✗ /, "error"],
  [/^(\[\S+\] )?» /, "warning"],
  [/^(\[\S+\] )?( {2}│|\[pi-bg\]|\[stderr\])/, "dim"]
];
var Transcript = class extends Pager {
  field;
  steer;
  laidOut = /* @__PURE__ */ new Map();
  row;
  opening;
  lines = [];
  unfinished = [];
  /** What became of the last steer. */
  receipt;
  sending = Promise.resolve();
  constructor(tui, theme, row, steer, onClose) {
    super(tui, theme, onClose);
    this.row = row;
    this.steer = steer;
    const placeholderStyle = (text) => theme.fg("dim", text);
    this.field = new import_pi_tui6.Input({ prompt: " \xBB ", placeholder: "Type to steer", placeholderStyle });
    this.field.onSubmit = (message) => {
      this.field.setValue("");
      this.top = void 0;
      this.sending = this.sending.then(() => this.send(message));
    };
  }
  grow({ row, opening, lines, unfinished }) {
    if (opening) this.lines = [...opening.work, ""];
    if (opening?.answer) this.top = [0, 0];
    this.opening ??= opening;
    this.row = row;
    this.unfinished = unfinished;
    this.lines.push(...lines);
    const kept = (this.opening?.work.length ?? 0) + 1 + (this.top ? this.top[0] + this.height : 0);
    const excess = this.lines.length - kept - MAX_LINES2;
    if (excess > 1) this.lines.splice(kept, excess, this.opening?.gap ?? "");
  }
  async send(message) {
    this.receipt = await this.steer(message);
    if (this.receipt.isError && !this.field.getValue()) this.field.setValue(message);
    this.tui.requestRender();
  }
  handleInput(data) {
    this.receipt = void 0;
    if (!this.row.steerable) {
      super.handleInput(data);
    } else if (this.field.getValue() === "") {
      super.handleInput(data);
      this.field.handleInput(data);
    } else if (!this.navigate(data)) {
      this.field.handleInput(data);
    }
  }
  blocks() {
    return this.lines.length + this.unfinished.length;
  }
  layOut(block, width) {
    const line = this.lines[block] ?? this.unfinished[block - this.lines.length] ?? "";
    const color = this.color(block, line);
    const key = `${width} ${color} ${line}`;
    let rows = this.laidOut.get(key);
    if (!rows) {
      rows = (0, import_pi_tui6.wrapTextWithAnsi)(line, width).map((row) => color ? this.theme.fg(color, row) : row);
      if (this.laidOut.size >= MAX_CACHED) this.laidOut.clear();
      this.laidOut.set(key, rows);
    }
    return rows;
  }
  color(block, line) {
    if (block < (this.opening?.work.length ?? 0)) return "muted";
    if (line === this.opening?.gap) return "warning";
    return this.opening?.marked ? MARKS.find(([mark]) => mark.test(line))?.[1] : void 0;
  }
  header(width) {
    return drawRows([this.row], width, this.theme).join("");
  }
  footer(width) {
    const { receipt, row, theme } = this;
    const keys = `\u2191\u2193 pgup pgdn home end scroll${row.steerable ? " \xB7 enter send" : ""} \xB7 esc back`;
    const advice = receipt ? theme.fg(receipt.isError ? "error" : "success", brief(receipt.text)) : theme.fg("dim", keys);
    this.field.focused = this.focused;
    const unsent = !row.steerable && this.field.getValue() !== "";
    const field = row.steerable || unsent ? this.field.render(width) : [];
    return [...field, ` ${unsent ? theme.fg("warning", "Not sent: the job has ended.") : advice}`];
  }
  invalidate() {
    this.laidOut.clear();
  }
};

// src/extension/panel.ts
var RETRY_MS2 = 1e3;
function showPanel(ctx, binary, session) {
  const create = (tui, theme) => new Panel(tui, theme, ctx, binary, session);
  ctx.ui.setWidget("pi-bg", create, { placement: "belowEditor" });
}
var Panel = class {
  /** Set by pi. */
  focused = false;
  tui;
  theme;
  ctx;
  binary;
  session;
  orders = new import_node_stream.PassThrough();
  rows = [];
  selected = 0;
  /** The first row that there is room for. */
  first = 0;
  /** The job that the next `x` stops or discards, or with "apply " before it, the next `a` applies. */
  armed;
  stopping = /* @__PURE__ */ new Set();
  editor;
  transcript;
  view = 0;
  drawn;
  constructor(tui, theme, ctx, binary, session) {
    this.tui = tui;
    this.theme = theme;
    this.ctx = ctx;
    this.binary = binary;
    this.session = session;
    ctx.ui.onTerminalInput((data) => this.takeFocus(data) ? { consume: true } : void 0);
    session.addEventListener("abort", () => this.clear());
    void this.listen();
  }
  async listen() {
    const signal = this.session;
    for (let failures = 0; !signal.aborted; failures++) {
      try {
        return await this.binary.panel(this.ctx, this.orders, signal, (frame) => this.show(frame));
      } catch (error) {
        if (signal.aborted) return;
        if (failures === 2) this.ctx.ui.notify(`pi-bg: ${error}`, "warning");
        this.clear();
        this.orders = new import_node_stream.PassThrough();
        await (0, import_promises2.setTimeout)(RETRY_MS2 * Math.min(failures, 30), null, { signal }).catch(() => {
        });
      }
    }
  }
  show({ rows, transcript }) {
    const job = this.rows[this.selected]?.job;
    const moved = rows.findIndex((row) => row.job === job);
    this.rows = rows;
    this.select(moved >= 0 ? moved : this.selected);
    if (rows.length === 0) this.leave();
    if (transcript?.view === this.view) this.transcript?.grow(transcript);
    this.invalidate();
    this.tui.requestRender();
  }
  clear() {
    this.transcript?.close();
    this.show({ rows: [] });
  }
  /** Down is the panel's only where the editor has no use for it. A recalled prompt is text. */
  takeFocus(data) {
    if (this.rows.length === 0 || (0, import_pi_tui7.isKeyRelease)(data) || (0, import_pi_tui7.isKeyRepeat)(data)) return false;
    if (!(0, import_pi_tui7.getKeybindings)().matches(data, "tui.editor.cursorDown")) return false;
    const editor = this.tui.getFocusedComponent();
    if (!(editor instanceof import_pi_coding_agent6.CustomEditor)) return false;
    if (editor.getText() !== "" || editor.isShowingAutocomplete()) return false;
    [this.editor, this.selected, this.armed] = [editor, 0, void 0];
    this.tui.setFocus(this);
    this.tui.requestRender();
    return true;
  }
  leave() {
    if (this.focused) this.tui.setFocus(this.editor ?? null);
  }
  handleInput(data) {
    const keys = (0, import_pi_tui7.getKeybindings)();
    const row = this.rows[this.selected];
    const armed = this.armed;
    this.armed = void 0;
    if (keys.matches(data, "tui.select.down")) {
      this.select(this.selected + 1);
    } else if (keys.matches(data, "tui.select.up")) {
      if (this.selected === 0) this.leave();
      else this.select(this.selected - 1);
    } else if (keys.matches(data, "tui.select.cancel") || (0, import_pi_tui7.matchesKey)(data, "left")) {
      this.leave();
    } else if (keys.matches(data, "tui.select.confirm") || (0, import_pi_tui7.matchesKey)(data, "right")) {
      if (row) this.open(row);
    } else if ((0, import_pi_tui7.matchesKey)(data, "x")) {
      if (!row || row.job !== armed || (0, import_pi_tui7.isKeyRepeat)(data)) this.armed = row?.job;
      else if (row.live) void this.stop(row);
      else if (row.landable) void this.land(row, "discard");
    } else if (row?.reviewable && (0, import_pi_tui7.matchesKey)(data, "d")) {
      void this.showPatch(row);
    } else if (row?.landable && (0, import_pi_tui7.matchesKey)(data, "a")) {
      if (armed === `apply ${row.job}` && !(0, import_pi_tui7.isKeyRepeat)(data)) void this.land(row, "apply");
      else this.armed = `apply ${row.job}`;
    } else {
      this.leave();
      this.editor?.handleInput(data);
    }
  }
  handleMouse(event) {
    const row = this.visible()[event.y];
    const mayOpen = this.focused || this.tui.getFocusedComponent() instanceof import_pi_coding_agent6.CustomEditor;
    if (event.type !== "click" || event.button !== "left" || !row || !mayOpen) return void 0;
    this.select(this.first + event.y);
    this.open(row);
    return { handled: true };
  }
  select(index) {
    this.selected = Math.max(0, Math.min(index, this.rows.length - 1));
  }
  async stop({ job }) {
    this.stopping.add(job);
    const reply = await this.call("bg_kill", { name: job });
    this.stopping.delete(job);
    if (this.session.aborted) return;
    if (reply.isError) this.ctx.ui.notify(reply.text, "error");
    this.invalidate();
    this.tui.requestRender();
  }
  async land({ job }, action) {
    this.tell(await this.call("bg_worktree", { name: job, action }));
  }
  tell({ text, isError }) {
    if (!this.session.aborted) this.ctx.ui.notify(text, isError ? "error" : "info");
  }
  async showPatch(row) {
    const name = row.job;
    const review = {
      diff: (since) => this.call("bg_worktree", { name, action: "diff", since_steer: since }),
      steer: (message) => this.call("bg_steer", { name, message }),
      land: (how) => void this.land(row, how),
      tell: (reply) => this.tell(reply)
    };
    const { text } = await review.diff(false);
    if (this.session.aborted || !this.focused) return;
    const patch = new Patch(this.tui, this.theme, row, text, review, () => {
      overlay.hide();
      if (this.rows.length === 0) this.leave();
    });
    const overlay = this.tui.showOverlay(patch, WHOLE_SCREEN);
  }
  call(tool, args) {
    const failed = (error) => ({ text: String(error), isError: true });
    return this.binary.tool(this.ctx, tool, args).catch(failed);
  }
  /** Not with `ctx.ui.custom`, which tells other extensions that pi waits for an answer. */
  open(row) {
    const order = (open) => this.orders.write(JSON.stringify({ open, view: ++this.view }));
    const steer = (message) => this.call("bg_steer", { name: row.job, message });
    this.transcript = new Transcript(this.tui, this.theme, row, steer, () => {
      this.transcript = void 0;
      order(null);
      overlay.hide();
      if (this.rows.length === 0) this.leave();
    });
    const overlay = this.tui.showOverlay(this.transcript, WHOLE_SCREEN);
    order(row.job);
  }
  visible() {
    const room = Math.max(2, Math.min(8, Math.floor(this.tui.terminal.rows / 4) - 1));
    const wanted = this.focused || this.transcript ? this.selected : 0;
    const first = Math.max(wanted - room + 1, Math.min(this.first, wanted));
    this.first = Math.max(0, Math.min(first, this.rows.length - room));
    return this.rows.slice(this.first, this.first + room);
  }
  render(width) {
    const visible = this.visible();
    const key = [width, visible.length, this.focused, this.selected, this.armed].join();
    if (this.drawn?.key !== key) this.drawn = { key, lines: this.draw(visible, width) };
    return this.drawn.lines;
  }
  draw(visible, width) {
    if (visible.length === 0) return [];
    const selected = this.focused ? this.rows[this.selected] : void 0;
    const hidden = this.rows.filter((row) => !visible.includes(row));
    const footer = (0, import_pi_tui7.truncateToWidth)(`  ${this.advice(selected, hidden)}`, width, "\u2026");
    return [...drawRows(visible, width, this.theme, selected?.job), footer];
  }
  advice(selected, hidden) {
    const dim = (...parts) => this.theme.fg("dim", parts.filter(Boolean).join(" \xB7 "));
    if (!selected) return dim("\u2193 select a job", hidden.length > 0 && tally2(hidden));
    if (selected.live && this.stopping.has(selected.job)) return dim(`Stopping ${selected.label}\u2026`);
    if (selected.live && this.armed === selected.job) {
      return this.theme.fg("warning", `Press x again to stop ${selected.label}`);
    }
    if (selected.landable && this.armed?.endsWith(selected.job)) {
      const [key, verb] = this.armed === selected.job ? ["x", "discard"] : ["a", "apply"];
      return this.theme.fg(
        "warning",
        `Press ${key} again to ${verb} the work of ${selected.label}`
      );
    }
    const work = selected.landable ? "d diff \xB7 a apply \xB7 x discard" : selected.reviewable && "d diff";
    const place = hidden.length > 0 && `${this.selected + 1} of ${this.rows.length}`;
    return dim("\u2191\u2193 select", "enter open", selected.live && "x stop", work, "esc back", place);
  }
  invalidate() {
    this.drawn = void 0;
  }
};

// src/extension/tools.ts
var import_node_stream2 = require("node:stream");

// src/extension/gate.ts
var Gate = class {
  bash;
  callId;
  ctx;
  answers = /* @__PURE__ */ new Map();
  constructor(bash, callId, ctx) {
    this.bash = bash;
    this.callId = callId;
    this.ctx = ctx;
  }
  async answer(command) {
    const answer = this.answers.get(command) ?? await this.ask(command);
    this.answers.set(command, answer);
    return answer;
  }
  async ask(command) {
    try {
      return { allowed: await this.bash.rehearse(this.callId, command, this.ctx) };
    } catch (error) {
      return { refused: error instanceof Error ? error.message : String(error) };
    }
  }
};

// src/extension/tools.ts
var SNIPPET = "Run a slow command or a server in the background";
var WAIT = "bg_wait";
var OTHER_WAIT = "bg_wait_job";
function toolRegistrar(pi, binary, delivery, foreground, bash) {
  let earlier = Promise.resolve();
  return ({ shownAs, ...tool }) => {
    const name = shownAs ?? tool.name;
    pi.registerTool({
      ...tool,
      ...toolRenderers(name),
      name,
      label: name,
      ...tool.name === "bg_bash" && { promptSnippet: SNIPPET },
      // A call from a script is not saved in the session, so it could not deliver a result.
      exposure: "model-only",
      prepareArguments: (args) => prepared(tool, args),
      async execute(id, args, signal, onUpdate, ctx) {
        const turn = earlier;
        const underWay = Promise.withResolvers();
        earlier = underWay.promise;
        let last;
        const orders = new import_node_stream2.PassThrough();
        const order = (order2) => orders.write(`${JSON.stringify(order2)}
`);
        const gate = new Gate(bash, id, ctx);
        let leave;
        try {
          await turn;
          await delivery.acknowledge(ctx);
          const onProgress = (update) => {
            underWay.resolve();
            last = update;
            const yields = ctx.mode === "tui" && tool.name !== "task";
            leave ??= foreground.enter(ctx, () => order("free"), yields);
            onUpdate?.(result(update));
          };
          const onAsk = (command) => void gate.answer(command).then(order);
          const talk = { signal, onProgress, onAsk, more: orders };
          const reply = await binary.tool(ctx, tool.name, args, talk);
          delivery.replied(reply, ctx);
          return result(reply);
        } catch (error) {
          if (!signal?.aborted) throw error;
          const text = last?.ifCancelled ?? "Cancelled. bg_list shows whether a job was started.";
          return result({ text, details: last?.details ?? { notices: [] }, isError: true });
        } finally {
          underWay.resolve();
          leave?.();
        }
      }
    });
  };
}
function offerFreeNames(pi, tools, offer) {
  let waiting = tools;
  pi.on("session_start", (_event, ctx) => {
    const names = pi.getAllTools().map(({ name }) => name);
    const taken = [];
    for (const tool of waiting) {
      if (!names.includes(tool.name)) offer(tool);
      else if (tool.name === WAIT) offerOtherWait(pi, tool, offer);
      else taken.push(tool.name);
    }
    waiting = [];
    const text = `Another extension has ${taken.join(", ")}, so the model does not get pi-bg's.`;
    if (taken.length > 0) ctx.ui.notify(`${text} \`pi config\` disables an extension.`, "warning");
  });
}
function offerOtherWait(pi, tool, offer) {
  const description = `${tool.description} For pi-bg's jobs, which ${WAIT} does not know.`;
  offer({ ...tool, description, shownAs: OTHER_WAIT });
  pi.on("tool_call", ({ toolName, input }) => {
    const namesOurJob = Object.values(input).some((value) => /^pi-bg-/.test(String(value)));
    if (toolName !== WAIT || !namesOurJob) return void 0;
    return { block: true, reason: `That is a job of pi-bg's. Call ${OTHER_WAIT} for it.` };
  });
}
function prepared(tool, args) {
  const given = Object.entries(args ?? {}).filter(([, value]) => value !== null);
  const shaped = ([key, value]) => {
    const type = tool.parameters.properties[key]?.type;
    if (typeof value !== "string" || type !== "array" && type !== "object") return [key, value];
    const parsed = asJson(value || "{}");
    return [key, type === "object" || Array.isArray(parsed) ? parsed : [value]];
  };
  return Object.fromEntries(given.map(shaped));
}
function asJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
function result({ text, details, isError }) {
  return { content: [{ type: "text", text }], details, isError };
}

// src/extension/start.ts
var PANEL_DELAY_MS = 100;
var ROLL_CALL = "pi-bg:roll-call";
function start2(pi, path, loaded, mayClash = false) {
  if (!isFirstCopy(pi)) return;
  const { reply: manifest } = JSON.parse(loaded);
  const binary = new Binary(path, manifest.stamp);
  pi.on("tool_execution_start", (_event, ctx) => introduce(pi, ctx));
  pi.on("session_start", (_event, ctx) => {
    introduce(pi, ctx);
    if (manifest.problem) ctx.ui.notify(`pi-bg cannot start jobs: ${manifest.problem}.`, "warning");
  });
  const delivery = new Delivery(pi, binary, new SideQuestions(pi, binary));
  const foreground = new Foreground(pi);
  const bash = new Bash(pi, binary, foreground, manifest);
  const offer = toolRegistrar(pi, binary, delivery, foreground, bash);
  const isContested = (tool) => mayClash || tool.name === WAIT;
  for (const tool of manifest.tools) if (!isContested(tool)) offer(tool);
  offerFreeNames(pi, manifest.tools.filter(isContested), offer);
  const hasSkill = () => pi.getCommands().some(({ name }) => name === "skill:pi-bg");
  pi.on("resources_discover", () => ({ skillPaths: hasSkill() ? [] : [manifest.skill] }));
  registerCommands(pi, binary);
  registerGuidance(pi, binary);
  pi.registerMessageRenderer("pi-bg", renderNotices);
  registerPanel(pi, binary);
  if (manifest.undo) registerUndo(pi, binary, manifest.undo);
}
function isFirstCopy(pi) {
  const earlier = [];
  pi.events.emit(ROLL_CALL, earlier);
  pi.events.on(ROLL_CALL, (answers) => Array.isArray(answers) && answers.push("here"));
  return earlier.length === 0;
}
function registerPanel(pi, binary) {
  let session = new AbortController();
  pi.on("session_shutdown", () => session.abort());
  pi.on("session_start", (_event, ctx) => {
    session.abort();
    session = new AbortController();
    const { signal } = session;
    const show2 = async () => {
      if (signal.aborted) return;
      showPanel(ctx, binary, signal);
      const count = await binary.interrupted(ctx, signal).catch(() => 0);
      const text = `${count} background ${count === 1 ? "job was" : "jobs were"} interrupted.`;
      if (count > 0 && !signal.aborted) ctx.ui.notify(`${text} Run \`pi-bg recover\`.`, "warning");
    };
    const warn = (error) => {
      if (!signal.aborted) ctx.ui.notify(`pi-bg has no panel (${error}). Try /reload.`, "warning");
    };
    if (ctx.mode === "tui") setTimeout(() => show2().catch(warn), PANEL_DELAY_MS);
  });
}
// Annotate the CommonJS export names for ESM import in node:
0 && (module.exports = {
  start
});
