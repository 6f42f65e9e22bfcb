// Answers the binary's questions about commands: what would pi's `bash` tool do with this one?

import type { ExtensionToolContext } from "@earendil-works/pi-coding-agent";
import type { Bash } from "./bash.ts";
import type { ToolOrder } from "./wire.ts";

/** The gate for one call of a tool. It asks about each command once. */
export class Gate {
  private readonly bash: Bash;
  private readonly callId: string;
  private readonly ctx: ExtensionToolContext;
  private readonly answers = new Map<string, ToolOrder>();

  constructor(bash: Bash, callId: string, ctx: ExtensionToolContext) {
    this.bash = bash;
    this.callId = callId;
    this.ctx = ctx;
  }

  async answer(command: string): Promise<ToolOrder> {
    const answer = this.answers.get(command) ?? (await this.ask(command));
    this.answers.set(command, answer);
    return answer;
  }

  private async ask(command: string): Promise<ToolOrder> {
    try {
      return { allowed: await this.bash.rehearse(this.callId, command, this.ctx) };
    } catch (error) {
      return { refused: error instanceof Error ? error.message : String(error) };
    }
  }
}
