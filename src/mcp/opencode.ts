// Written by `pi-bg install --for opencode`. It adds pi-bg's tools, tells them the person's rules for
// the shell, and wakes an idle conversation with the results of its jobs.

import { execFile } from "node:child_process";

const BINARY = "pi-bg";

/** Those of pi-bg's tools that can run or change something. */
const ACTING = ["bg_bash", "bg_loop", "bg_task", "task", "bg_kill", "bg_steer", "bg_worktree"];

interface Rule {
  permission: string;
  pattern: string;
  action: string;
}

interface Client {
  app: { agents(): Promise<{ data?: { name: string; permission: Rule[] }[] }> };
  session: {
    get(request: { path: { id: string } }): Promise<{ data?: { permission?: Rule[] } }>;
    promptAsync(request: { path: { id: string }; body: object }): Promise<unknown>;
  };
}

interface Permitted {
  permission?: Record<string, string | Record<string, string>>;
}

interface Config extends Permitted {
  mcp?: Record<string, object>;
  agent?: Record<string, Permitted>;
}

interface Call {
  tool: string;
  sessionID: string;
}

interface Message {
  sessionID: string;
  agent: string;
}

interface Event {
  type: string;
  properties: { sessionID?: string };
}

/** Resolves to the message that is to wake the conversation, if there is one. */
function hook(event: string, id: string): Promise<string | undefined> {
  return new Promise((resolve) => {
    const child = execFile(BINARY, ["__hook", "opencode"], (error, _stdout, stderr) =>
      resolve(error?.code === 2 ? stderr : undefined),
    );
    child.stdin?.end(JSON.stringify({ hook_event_name: event, session_id: id }));
  });
}

/** Where opencode asks about any command, it is to ask about our tools too, unless it denies them. */
function askLikeBash({ permission }: Permitted, global: Permitted): void {
  const bash = permission?.bash;
  if (!permission || (typeof bash === "string" ? bash : bash?.["*"]) !== "ask") return;
  const written = Object.entries({ ...global.permission, ...permission });
  for (const tool of ACTING.map((name) => `pi-bg_${name}`)) {
    if (written.some(([key, action]) => action === "deny" && fits(key, tool))) continue;
    // The last rule that matches decides.
    delete permission[tool];
    permission[tool] = "ask";
  }
}

function fits(pattern: string, name: string): boolean {
  const pieces = pattern.split("*").map((piece) => piece.replace(/\W/g, "\\$&"));
  return new RegExp(`^${pieces.join(".*")}$`).test(name);
}

/** The agent that is at work in each conversation. */
const agents = new Map<string, string>();

/** The rules that opencode would apply to a command or an edit, in place of this call. */
async function rulesFor(client: Client, { tool, sessionID: id }: Call): Promise<object> {
  const all = (await client.app.agents()).data;
  const agent = all?.find(({ name }) => name === agents.get(id));
  const session = (await client.session.get({ path: { id } })).data;
  if (!agent || !session) throw new Error("pi-bg cannot learn opencode's rules for the shell.");
  const matters = (rule: Rule) => ["bash", "edit", tool].some((it) => fits(rule.permission, it));
  return { tool, rules: [...agent.permission, ...(session.permission ?? [])].filter(matters) };
}

export const PiBg = async ({ client }: { client: Client }) => ({
  config: async (config: Config) => {
    const server = { type: "local", command: [BINARY, "mcp", "--for", "opencode"] };
    config.mcp = { "pi-bg": server, ...config.mcp };
    for (const each of [config, ...Object.values(config.agent ?? {})]) askLikeBash(each, config);
  },
  "chat.message": async (_input: unknown, { message }: { message: Message }) => {
    agents.set(message.sessionID, message.agent);
  },
  "tool.execute.before": async (call: Call, { args }: { args: Record<string, unknown> }) => {
    if (!call.tool.startsWith("pi-bg_")) return;
    args._conversation = call.sessionID;
    args._rules = await rulesFor(client, call);
    await hook("PreToolUse", call.sessionID);
  },
  event: async ({ event }: { event: Event }) => {
    const id = event.properties.sessionID;
    if (event.type !== "session.idle" || !id) return;
    const wake = (text?: string) =>
      text &&
      client.session.promptAsync({ path: { id }, body: { parts: [{ type: "text", text }] } });
    void hook("Stop", id).then(wake);
  },
});
