// Generated from Rust's types by `UPDATE_EXPECT=1 cargo test typescript`.

/**
 * What the companion learns about its job.
 */
export type Briefing = { systemPrompt: string,
/**
 * The title of a dialog that the wrapper answers when the next turn may begin.
 */
pause: string | null, guardsGit: boolean, fence: Fence | null,
/**
 * Only these skills, by name or path.
 */
skills: Array<string> | null,
/**
 * Of the extensions that are loaded, only these may offer tools.
 */
toolsFrom: Array<string> | null,
/**
 * Tools that the wrapper serves, through a dialog with the title `call`.
 */
tools: Array<WorkerTool>, call: string, fork: ForkBriefing | null, };

/**
 * What lets a file tool refuse a path in the checkout, and name the right one.
 */
export type Fence = { worktree: string,
/**
 * Folders, each with whether it may be written. The last that holds a path decides.
 */
folders: Array<[string, boolean]>, };

/**
 * For a fork that may go on with its parent's system prompt and tools, which the provider has cached.
 */
export type ForkBriefing = {
/**
 * It stands in for `system_prompt`, as a message.
 */
message: string,
/**
 * Whether it does so even if it has tools that the parent lacks.
 */
isSideQuestion: boolean, };

export type WorkerTool = { name: string, description: string, parameters: object, };
