// Written by `pi-bg install --for opencode`. It adds pi-bg's tools, and wakes an idle conversation with
// the results of its jobs.

import { execFile } from "node:child_process";

const BINARY = "pi-bg";

interface Client {
  session: { promptAsync(request: { path: { id: string }; body: object }): Promise<unknown> };
}

interface Call {
  tool: string;
  sessionID: string;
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

export const PiBg = async ({ client }: { client: Client }) => ({
  config: async (config: { mcp?: Record<string, object> }) => {
    const server = { type: "local", command: [BINARY, "mcp", "--for", "opencode"] };
    config.mcp = { "pi-bg": server, ...config.mcp };
  },
  "tool.execute.before": async (call: Call, { args }: { args: Record<string, unknown> }) => {
    if (!call.tool.startsWith("pi-bg_")) return;
    args._conversation = call.sessionID;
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
