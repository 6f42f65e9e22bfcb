//! What a worker is told about its situation, beside its prompt.

use crate::job::{Task, ToolCall, Worktree};
use crate::worker::Run;

const PREAMBLE: &str = "\
You are a background worker, started by a parent agent or a person. Nobody reads along, and \
nobody can answer a question or a dialog: decide for yourself, and say what you assumed.

- Git belongs to the parent. Edit files, but do not commit, stage, stash, switch branches or push.
- Claim only what you ran and saw. If you did not check something, say so.
- Finish the task, or say exactly what stopped you and what is left.
- You are kept waiting for background jobs that you start, so kill those that you no longer need.
- Only your last message is passed on, so it must stand by itself.";

const MESSAGES: &str =
    "Only if you cannot go on without an answer, ask_parent reaches your parent.";

const FORKED: &str = "\
The conversation up to your task is a copy of your parent's, given to you as background. You are \
not the parent: do not carry on its work or repeat its calls. Do only your task.";

pub const CONTINUE: &str = "\
[pi-bg] You were interrupted by a transient error, and processes that you had started have been \
stopped. Go on with your task from where you were. Do not repeat what is done; if the last tool \
call has no result, first check whether it took effect.";

pub const TAKEN_OVER: &str = "\
[pi-bg] A person paused you, and may have talked to you or changed files since. They have left, and \
you are a background worker again. Go on with your task, and keep to what they said. If a tool \
call was cut short, first check whether it took effect.";

/// Comes before the steer that an agent was interrupted for.
pub fn interrupted(call: Option<&ToolCall>) -> String {
    let stopped = call.map(|call| format!(" {}", stopped(call))).unwrap_or_default();
    format!("[pi-bg] You were interrupted for the message below.{stopped}")
}

pub fn hung(call: &ToolCall, silence: &str) -> String {
    format!(
        "[pi-bg] A tool call printed nothing for {silence}. {} Find out why it hangs, or go another \
         way. If it needs that long, give it a timeout of its own.",
        stopped(call)
    )
}

fn stopped(call: &ToolCall) -> String {
    let last = call.last_line.as_ref().map(|line| format!(" Its last line was {line:?}."));
    let text = &call.text;
    let last = last.unwrap_or_default();
    format!("The call {text:?} was stopped, and may be half done.{last}")
}

pub fn system_prompt(run: &Run, task: &Task, has_messages: bool) -> String {
    let profile = &task.profile;
    let schema = profile.output_schema.as_ref().map(|schema| {
        format!("Your last message must be only JSON that fits this JSON Schema:\n{schema}")
    });
    let forked = task.fork.as_ref().map(|_| FORKED.to_owned());
    let messages = has_messages.then(|| MESSAGES.to_owned());
    let place = run.bounds.borrow().worktree.as_ref().map(whereabouts);
    let parts =
        [Some(PREAMBLE.to_owned()), place, messages, forked, profile.system_prompt.clone(), schema];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

/// For an agent in a worktree, whose task may well name the checkout's paths.
fn whereabouts(tree: &Worktree) -> String {
    let path = tree.path.display();
    let checkout = tree.checkout.display();
    format!(
        "You work in {path}, a git worktree of the checkout {checkout}. You cannot change the \
         checkout. Where your task names a file in it, use that file's counterpart in your worktree."
    )
}

pub fn fix(complaint: &str) -> String {
    format!(
        "[pi-bg] Your answer does not fit the required JSON Schema: {complaint}\n\
         Answer again, with only the corrected JSON."
    )
}
