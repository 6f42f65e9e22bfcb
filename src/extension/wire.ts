// Generated from Rust's types by `UPDATE_EXPECT=1 cargo test typescript`.

/**
 * How the host would run a command.
 */
export type Allowed = {
/**
 * The command, as the host's hooks have left it.
 */
command: string,
/**
 * A script that the host runs before each command.
 */
prefix?: string,
/**
 * The shell and its arguments, if the person has chosen one.
 */
shell?: Array<string>, };

export type BtwReply = { "save": Exchange } | { "show": Array<Exchange> } | { "add": { content: string, headline: string, } };

export type BtwRequest = { "step": "command", typed: string, saved: Array<Exchange>, conversation: unknown[], } | { "step": "collect", job: Name, saved: Array<Exchange>, };

/**
 * A call's files at one moment. Sessions keep these, so old ones must always load.
 */
export type Capture = {
/**
 * Whose copies have the bytes. In a fork, that is the original session.
 */
session: string, call: string, moment: Moment, files: Array<Seen>, };

/**
 * How a host should pass on a notice that is no reason to wake its model.
 */
export type DeliveryMode = "later" | "person";

/**
 * For the host, which saves it with the reply. The model does not see it.
 */
export type Details = { name?: Name, status?: Status, result?: Reason, jobs?: Array<Name>,
/**
 * The notices that this reply delivers.
 */
notices: Array<NoticeId>, spent?: Spent,
/**
 * That of the further jobs in the reply.
 */
also_spent?: Array<Spent>, };

/**
 * It is saved once when the question is asked, and again with the reply.
 */
export type Exchange = { number: number, job: Name, question: string, reply?: string,
/**
 * Why the reply is missing or incomplete.
 */
fault?: string, };

export type FileToolCall = { id: string, tool: string, input: unknown, moment: Moment, };

export type Frame = { rows: Array<Row>, transcript?: Growth, };

export type Growth = { view: number, row: Row, opening?: Opening,
/**
 * Whole lines, which follow those of earlier frames.
 */
lines: Array<string>,
/**
 * The line that is still being written. It replaces that of the frame before.
 */
unfinished: Array<string>, };

export type Held = { notices: Array<Notice>,
/**
 * The jobs that were still live when the time was up.
 */
abandoned: Array<Name>, };

export type KeeperSetup = { shell: string, args: Array<string>, socket: string, };

/**
 * The reply to `Load`.
 */
export type Manifest = { stamp: string, tools: Array<ToolSpec>, skill: string,
/**
 * Whether the setting `background_after` is given, and its time unless it is off.
 */
setsMove: boolean,
/**
 * Whether a pool has a `match`, which holds also where no call moves.
 */
matchesPools: boolean, moveAfterMs: number | null, undo: UndoSetup | null,
/**
 * Why no job can be started.
 */
problem: string | null, };

export type Moment = "before" | "done" | "failed" | "blocked" | "disturbed";

export type MoveRequest = { socket: string, command: string,
/**
 * How pi runs it, where its settings make that more than `bash -c`. A restart does the same.
 */
argv: Array<string>, beganAt: number,
/**
 * The call's own, in seconds from its beginning.
 */
timeout: number | null, };

export type Name = string;

export type News = Notice | { withdrawn: NoticeId, };

export type Notice = { id: NoticeId, job: Name, kind: NoticeKind, status: Status, text: string,
/**
 * The output line that a `matched` notice is about.
 */
line?: string,
/**
 * For a repeating pattern, how many lines have matched since the last notice.
 */
count?: number, posted_at: number,
/**
 * The host that has first claim on it.
 */
host?: string, delivery?: DeliveryMode, spent?: Spent, };

/**
 * `<job>.<kind>`. It is deterministic, so posting a notice twice does no harm.
 */
export type NoticeId = string;

export type NoticeKind = "finished" | "matched" | "quiet" | "message" | "question";

/**
 * Why a file cannot be put back as it was before the turn.
 */
export type Obstacle = "changed_after" | "changed_between" | "changed_during" | "interrupted" | "redirected" | "moved" | "expired" | "ignored" | "in_git" | "too_large" | "outside" | "not_a_file" | { "error": string };

export type Opening = {
/**
 * The command or the prompt, which the log does not have.
 */
work: Array<string>,
/**
 * The line that stands for output that is left out.
 */
gap: string,
/**
 * Whether lines begin with the marks of an agent's transcript.
 */
marked: boolean,
/**
 * Whether it is an answer, to be read from its first line.
 */
answer: boolean, };

/**
 * What the host asks for while the stream runs.
 */
export type Order = {
/**
 * The job whose transcript it shows from now on.
 */
open: Name | null,
/**
 * Comes back with that transcript, since frames of an earlier one may still be on their way.
 */
view: number, };

export type Reason = "exited" | "matched" | "timeout" | "interrupted";

export type Reply = { text: string, details: Details, isError: boolean,
/**
 * In an update on progress: the reply that stands in if the call is cancelled.
 */
ifCancelled?: string,
/**
 * The notice that cut a wait short. The host's watcher may see it only after the reply has
 * gone to the model, which would then hear that there is news but not what.
 */
news?: Notice, };

export type Report = { text: string,
/**
 * What is not as it was before the turn.
 */
warning: string | null, };

export type Request = { "type": "load", dir: string, } | { "type": "describe", dir: string, } | { "type": "tool", stamp: string, name: string, args: unknown,
/**
 * Whether the call is the model's, and not the person's own from the panel.
 */
gated: boolean, } | { "type": "judge", rules: string, command: string, } | { "type": "move" } & MoveRequest | { "type": "hold" } | { "type": "interrupted" } | { "type": "guidance", leads?: boolean, } | { "type": "undo" } & UndoRequest | { "type": "btw" } & BtwRequest | { "type": "panel" } | { "type": "cost", own: Usage, };

/**
 * What the host does to the conversation.
 */
export type Rewind = {
/**
 * The id of the prompt's entry.
 */
entry: string,
/**
 * All that the person typed in the turn.
 */
typed: string,
/**
 * Messages to add again. Their notices are acknowledged, so nothing else would bring them.
 */
results: { customType: string, content: string, display: boolean, details: unknown }[], };

export type Row = { job: Name, label: string, state: string, tone: Tone, time: string, detail: string, live: boolean, steerable: boolean,
/**
 * Whether it has work that can be applied or discarded.
 */
landable: boolean,
/**
 * Whether it has a worktree to show, as it may while it runs.
 */
reviewable: boolean, };

export type Seen = {
/**
 * Absolute, with no symbolic link in it.
 */
path: string, state: State,
/**
 * The folders above it that don't exist.
 */
missing_dirs?: Array<string>,
/**
 * Whether it is one end of a move.
 */
moved?: boolean, };

/**
 * All that an ended job used, for its host's own totals.
 */
export type Spent = { job: Name, model: string, usage: Usage, };

export type State = "absent" | { "file": { hash: string, mode: number, } } | { "unknown": Obstacle };

export type Status = "queued" | "running" | "done" | "failed" | "partial" | "timeout" | "killed" | "lost" | "skipped";

export type Tone = "waiting" | "working" | "troubled" | "good" | "bad" | "stopped";

/**
 * What pi says to a tool's call while that runs.
 */
export type ToolOrder = "free" | { "allowed": Allowed } | { "refused": string };

export type ToolSpec = { name: string, description: string, parameters: { properties: Record<string, { type: string }> }, };

export type UndoReply = Capture | Rewind | null | Report;

/**
 * `branch` is the session's entries from the root to the present.
 */
export type UndoRequest = { "step": "capture", cwd: string, call: FileToolCall, } | { "step": "find", branch: unknown[], } | { "step": "restore", cwd: string, branch: unknown[], };

/**
 * What a host needs to know at its start.
 */
export type UndoSetup = {
/**
 * The tools whose calls it must capture.
 */
tools: Array<string>,
/**
 * The type of the session entries in which it saves the captures.
 */
entry: string, };

export type Usage = {
/**
 * Tokens. As in pi, `input` leaves out those that were read from or written to a cache.
 */
input: number, output: number, cache_read: number, cache_write: number,
/**
 * US dollars.
 */
cost: number, turns: number, tools: number, };
