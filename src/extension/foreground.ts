// The calls that hold the conversation up, and what lets them go on in the background: a key, or a
// message from the person.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";

/** Neither tmux's prefix nor a key of pi's. */
const KEY = "alt+m";

/** A quick call would only make the hint flicker. */
const HINT_AFTER_MS = 500;

/** A message does not free a call that is about to end anyway. */
const MIN_AGE_MS = 1000;

interface Call {
  free(): void;
  onMessage(): void;
}

export class Foreground {
  private readonly calls = new Set<Call>();
  /** Whether a message is waiting for this turn's calls to end. */
  private hasMessage = false;

  constructor(pi: ExtensionAPI) {
    pi.registerShortcut(KEY, {
      description: "Move the running commands and tasks to the background",
      handler: () => {
        for (const call of this.calls) call.free();
      },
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
  enter(ctx: ExtensionContext, free: () => void, yields: boolean): () => void {
    const show = (text?: string) => ctx.mode === "tui" && ctx.ui.setStatus("pi-bg", text);
    const timers = [setTimeout(() => show(`${KEY} moves it to the background`), HINT_AFTER_MS)];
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
      if (this.calls.size === 0) show();
    };
  }
}
