// The calls that hold the conversation up, and the key that lets them go on in the background.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";

/** Neither tmux's prefix nor a key of pi's. */
const KEY = "alt+m";

/** A quick call would only make the hint flicker. */
const HINT_AFTER_MS = 500;

export class Foreground {
  private readonly calls = new Set<() => void>();

  constructor(pi: ExtensionAPI) {
    pi.registerShortcut(KEY, {
      description: "Move the running commands and tasks to the background",
      handler: () => {
        for (const free of this.calls) free();
      },
    });
  }

  /** Has the key call `free`, until the returned function is called. */
  enter(ctx: ExtensionContext, free: () => void): () => void {
    const show = (text?: string) => ctx.mode === "tui" && ctx.ui.setStatus("pi-bg", text);
    const hint = setTimeout(() => show(`${KEY} moves it to the background`), HINT_AFTER_MS);
    this.calls.add(free);
    return () => {
      clearTimeout(hint);
      this.calls.delete(free);
      if (this.calls.size === 0) show();
    };
  }
}
