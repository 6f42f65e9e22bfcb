//! Marking a command that has asked something on its terminal, and waits.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use tokio::time::sleep;

use crate::job::attention::{Attention, Reason};
use crate::job::{Condition, Io};
use crate::sys;
use crate::text::{one_line, signs};
use crate::worker::Run;

/// A line counts as a prompt once nothing has followed it for a whole step.
const STEP: Duration = Duration::from_secs(3);

pub async fn watch(run: &Run) -> Infallible {
    if run.plan.on.is_some() {
        return pending().await;
    }
    let Some(bash) = run.plan.kind.command() else {
        return pending().await;
    };
    // A command with no input seldom prompts, so it takes stronger evidence.
    let asks = if bash.io == Io::Interactive { signs::is_question } else { signs::is_sure_prompt };
    let mut changes = run.changes.subscribe();
    let printed = || run.output.log.output_bytes();
    loop {
        let before = printed();
        sleep(STEP).await;
        if printed() != before {
            continue;
        }
        let line = run.store.log(&run.name).ok().and_then(|log| log.unfinished_line());
        let prompt = line.filter(|line| asks(line));
        if prompt.is_some() {
            note(run, prompt.as_deref());
        }
        while printed() == before {
            _ = changes.changed().await;
        }
        if prompt.is_some() {
            note(run, None);
        }
    }
}

fn note(run: &Run, prompt: Option<&str>) {
    run.note(|progress| {
        progress.condition = prompt.map(|_| Condition::Prompting);
        progress.attention = prompt.map(|line| Attention {
            reason: Reason::Prompt,
            at: sys::now(),
            text: one_line(line, 300),
        });
    });
    run.save();
}
