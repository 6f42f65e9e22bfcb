// What pi loads after `pi install` of the git repository, which has no binary.

import { fileURLToPath } from "node:url";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { warnOff } from "./index.ts";

export default function (pi: ExtensionAPI): void {
  const top = fileURLToPath(new URL("../..", import.meta.url));
  const next = `In ${top}, run \`cargo install --locked --path .\`, and then \`pi-bg install\`.`;
  warnOff(pi, "its source has to be built", next);
}
