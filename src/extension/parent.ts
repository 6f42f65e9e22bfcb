// Describes this pi to the binary, so that workers can take after it. It does so through the
// environment, where pi-bg commands in pi's shell tool find it too.

import { existsSync, realpathSync } from "node:fs";
import { delimiter, join } from "node:path";
import {
  type ExtensionAPI,
  type ExtensionContext,
  getAgentDir,
  getPackageDir,
  parseArgs,
} from "@earendil-works/pi-coding-agent";

/** This pi process, among others that may have the same session open. It survives /reload. */
export const HOST = `${process.pid}-${Math.round(performance.timeOrigin)}`;

/** pi leaves these off until they are wanted, and they reach no further than its other tools. */
const SEARCHING = ["grep", "find", "ls"];
const ON_DEMAND = ["codemode", "tool_search"];

/**
 * Extensions' flags that workers do not get. A secret must not be stored with a job. Plan mode can
 * be left again, so it is told by the tools that it takes away.
 */
const UNSHARED_FLAGS = /^plan$|key|token|secret|password/i;

export function introduce(pi: ExtensionAPI, ctx: ExtensionContext): void {
  const program = ownProgram();
  // By name, since the rest may hold an API key.
  const { extensions, skills, promptTemplates, ...flags } = parseArgs(
    program.length > 0 ? process.argv.slice(2) : [],
  );
  const { noExtensions, noSkills, noPromptTemplates, noContextFiles, noMcp } = flags;
  process.env.PI_BG_HOST = HOST;
  process.env.PI_BG_UNTRUSTED = ctx.isProjectTrusted() ? "" : "1";
  process.env.PI_BG_PARENT_PI = JSON.stringify({
    ...{ program, project: ctx.cwd, startedIn: process.cwd() },
    ...{ extensions, skills, promptTemplates },
    ...{ noExtensions, noSkills, noPromptTemplates, noContextFiles, noMcp },
    extensionFlags: [...flags.unknownFlags]
      .filter(([name]) => !UNSHARED_FLAGS.test(name))
      .map(([name, value]) => `--${name}=${value}`),
    tools: pi.getActiveTools(),
    withheld: [...(flags.excludeTools ?? []), ...turnedOff(pi)],
    hasToolList: flags.tools?.some((name) => !/^[+-]/.test(name)) ?? false,
  });
}

/** The tools that the model could have, and does not. */
function turnedOff(pi: ExtensionAPI): string[] {
  const active = pi.getActiveTools();
  const mayRead = active.includes("read") || active.includes("bash");
  const harmless = mayRead ? [...ON_DEMAND, ...SEARCHING] : ON_DEMAND;
  const declarable = pi
    .getAllTools()
    .filter(({ exposure }) => exposure === "direct" || exposure === "model-only")
    .map(({ name }) => name);
  const all = new Set(["read", "bash", "edit", "write", ...SEARCHING, ...declarable]);
  return [...all].filter((name) => !active.includes(name) && !harmless.includes(name));
}

/** With the variables that pi gives its own shell tool. */
export function environment(ctx: ExtensionContext): NodeJS.ProcessEnv {
  const bin = join(getAgentDir(), "bin");
  const dirs = process.env.PATH?.split(delimiter) ?? [];
  return {
    ...process.env,
    PATH: (dirs.includes(bin) ? dirs : [bin, ...dirs]).join(delimiter),
    PI_SESSION_ID: ctx.sessionManager.getSessionId(),
    PI_SESSION_FILE: ctx.sessionManager.getSessionFile(),
    PI_PROVIDER: ctx.model?.provider,
    PI_MODEL: ctx.model?.id,
    PI_REASONING_LEVEL: ctx.thinkingLevel,
  };
}

export function isWorker(ctx: ExtensionContext): boolean {
  return ctx.mode === "rpc" && Boolean(process.env.PI_WORKER_INBOX);
}

/** pi is a script for Node, or a binary of its own, or a library in some other program. */
function ownProgram(): string[] {
  const script = process.argv[1] ?? "";
  const isPi = (path: string) => existsSync(path) && realpathSync(path).startsWith(getPackageDir());
  if (script.startsWith("/$bunfs/")) return isPi(process.execPath) ? [process.execPath] : [];
  return isPi(script) ? [process.execPath, script] : [];
}
