// Wires the parts to pi.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Binary, type Manifest } from "./binary.ts";
import { registerCommands } from "./commands.ts";
import { Delivery } from "./delivery.ts";
import { registerGuidance } from "./guidance.ts";
import { introduce } from "./parent.ts";
import { registerTools } from "./tools.ts";
import { registerUndo } from "./undo.ts";

export function start(pi: ExtensionAPI, path: string, loaded: string): void {
  const { reply: manifest }: { reply: Manifest } = JSON.parse(loaded);
  const binary = new Binary(path, manifest.stamp);
  pi.on("session_start", (_event, ctx) => introduce(ctx));
  const delivery = new Delivery(pi, binary);
  registerTools(pi, binary, delivery, manifest.tools);
  registerCommands(pi, binary);
  registerGuidance(pi, binary);
  if (manifest.undo) registerUndo(pi, binary, manifest.undo);
}
