// Generated from Rust's types by `UPDATE_EXPECT=1 cargo test typescript`.

/**
 * What the companion learns about its job.
 */
export type Briefing = { systemPrompt: string,
/**
 * The title of a dialog that the wrapper answers when the next turn may begin.
 */
pause: string | null, guardsGit: boolean,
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
tools: Array<WorkerTool>, call: string, };

export type WorkerTool = { name: string, description: string, parameters: object, };
