//! Running the person's scripts for a job.

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::OptionFuture;

use crate::control::hooks;
use crate::error::OrLog;
use crate::worker::Run;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Calls the person once for each question or prompt. It reads them from the record, which also has
/// those of a job on another machine.
pub async fn call_for_answers(run: &Rc<Run>) -> Infallible {
    if run.settings.on_attention.is_none() {
        return pending().await;
    }
    let mut changes = run.changes.subscribe();
    let mut called_for = None;
    loop {
        _ = changes.changed().await;
        let open = run.record().progress.attention.clone().filter(|it| it.reason.awaits_answer());
        if open.is_some() && open != called_for {
            called_for = open;
            if let Some(command) = on_attention(run) {
                let run = Rc::clone(run);
                tokio::task::spawn_local(async move { run_script(&run, command).await });
            }
        }
    }
}

pub async fn at_end(run: &Run) {
    let script = run.settings.on_finish.as_ref();
    let on_finish = script.map(|script| hooks::on_finish(&run.store, &run.name, script));
    let start = |command: Option<_>| OptionFuture::from(command.map(|it| run_script(run, it)));
    tokio::join!(start(on_finish), start(on_attention(run)));
}

fn on_attention(run: &Run) -> Option<io::Result<Command>> {
    let record = run.record();
    let attention = record.progress.attention.as_ref()?;
    Some(hooks::on_attention(&run.store, &record, attention, run.settings.on_attention.as_ref()?))
}

async fn run_script(run: &Run, command: io::Result<Command>) {
    if let Some(mut child) =
        command.and_then(|command| run.children.spawn(command)).or_log("start the person's script")
        && tokio::time::timeout(TIMEOUT, child.exited()).await.is_err()
    {
        child.kill_group();
    }
}
