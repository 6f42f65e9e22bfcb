//! A list's command. It runs right under the list's wrapper, since a pane of its own would take
//! longer than many an item does.

use std::time::Duration;

use super::states;
use crate::control::caller;
use crate::error::{Context, Result};
use crate::job::{Bash, MemberState, Outcome, Status};
use crate::store::log::LogWriter;
use crate::store::with_room;
use crate::sys::files;
use crate::text::Lines;
use crate::worker::command::{HeldPools, with_retries};
use crate::worker::{Run, bash};

pub async fn run(run: &Run, at: usize, script: &Bash) -> Result<()> {
    let item = states::get(run, at);
    let turn =
        HeldPools::take(run, item.number, &run.plan.single().needs, &run.settings.pools).await?;
    let ended = async {
        let path = run.store.item_log_path(&run.name, item.number);
        let open = || LogWriter::open(path.clone(), run.settings.max_log_bytes, None);
        let open =
            || async { files::with_dir(&path, open).map_err(run.store.cannot("open a log")) };
        let log = with_room(open).await?;
        states::set(run, at, |item| item.status = Status::Running).await;
        let before_retry = async |why: &str, number| {
            log.write(format!("[pi-bg] {why}\n").as_bytes());
            states::set(run, at, |item| item.attempts = Some(number)).await;
        };
        let attempt = async |_| attempt(run, script, &item, &turn, &log).await;
        with_retries(run, script.retries, attempt, before_retry).await
    };
    let ended = ended.await;
    turn.end();
    states::end(run, at, ended?).await;
    Ok(())
}

async fn attempt(
    run: &Run,
    script: &Bash,
    item: &MemberState,
    turn: &HeldPools,
    log: &std::rc::Rc<LogWriter>,
) -> Result<Outcome> {
    let mut command = bash::command(run, script)?;
    if script.script().is_some() {
        // A script's first argument is its `$0`.
        command.arg("bash");
    }
    command.arg(&item.text).env(caller::ITEM, item.number.to_string());
    turn.apply(&mut command);
    let mut lines = Lines::default();
    let print = |line: &String| run.print(format!("[{}] {line}\n", item.number).as_bytes());
    let copy = async |bytes: &[u8]| {
        log.write(bytes);
        lines.push(bytes).iter().for_each(print);
        tokio::join!(log.settled(), run.output.log.settled());
    };
    let ran = run.children.run(command, Duration::MAX, run.settings.kill_grace, copy).await;
    let ran = ran.cannot("run the command")?;
    if let Some(line) = lines.unfinished() {
        print(&line);
    }
    run.note_stopped(ran.stopped);
    Ok(ran.outcome.expect("it has no limit"))
}
