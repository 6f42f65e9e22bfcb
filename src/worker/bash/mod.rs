//! The bash worker: a script or a program, on a terminal or a pipe.

mod moved;

use std::convert::Infallible;
use std::io::ErrorKind;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Run;
use super::command::with_retries;
use crate::error::{Context, Error, OrLog, Result};
use crate::job::{Bash, Condition, Io, Outcome, Status};
use crate::sys::terminal::Terminal;
use crate::sys::{files, shell};

/// How long typed text may wait for room in the terminal.
const TYPING_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn work(run: &Rc<Run>, bash: &Bash) -> Result<Outcome> {
    if let Some(call) = &run.call {
        return moved::work(run, call).await;
    }
    let attempt = async |number: u32| {
        if run.note(|progress| progress.condition.take()).is_some() {
            run.save();
        }
        let outcome = attempt(run, bash).await?;
        run.note(|progress| progress.flaky = number > 1 && outcome.status == Status::Done);
        Ok(outcome)
    };
    let before_retry = async |why: &str, number| {
        run.children.stop_leftovers(&run.processes, run.settings.kill_grace).await;
        run.output.drain();
        run.say(why);
        run.note(|progress| {
            progress.attempts = Some(number);
            progress.condition = Some(Condition::Retrying);
        });
        run.save();
    };
    with_retries(run, bash.retries, attempt, before_retry).await
}

async fn attempt(run: &Rc<Run>, bash: &Bash) -> Result<Outcome> {
    let resizes = signal(SignalKind::window_change()).cannot("watch the pane's size")?;
    let terminal = Rc::new(Terminal::open(bash.io).cannot("open a terminal for the job")?);
    terminal.resize(run.pane.size());
    let mut command = command(run, bash)?;
    terminal.connect(&mut command).cannot("connect the job's terminal")?;
    let program = command.get_program().to_string_lossy().into_owned();
    let mut child = match run.spawn(command) {
        Ok(child) => child,
        Err(cause) => {
            run.check_directory()?;
            // The codes that a shell would give.
            let code = if cause.kind() == ErrorKind::NotFound { 127 } else { 126 };
            return Ok(Outcome::exited(code).because(format!("cannot run {program}: {cause}")));
        }
    };
    run.output.capture(&terminal);
    let finished = async {
        let outcome = child.exited().await;
        run.background_ended().await;
        outcome
    };
    tokio::select! {
        outcome = finished => Ok(outcome),
        never = attend(run, bash, &terminal, resizes) => match never {},
    }
}

pub(super) fn command(run: &Run, bash: &Bash) -> Result<Command> {
    let mut command = match bash.script() {
        Some(script) => script_command(run, script)?,
        None => {
            let mut program = run.command(&bash.argv[0]);
            program.args(&bash.argv[1..]);
            program
        }
    };
    // An interactive job draws on the pane; any other only needs to know that colours work.
    let needs_term = match bash.io {
        Io::Interactive => true,
        Io::Terminal => !run.callers.has_env("TERM"),
        Io::Pipe => false,
    };
    if needs_term && let Some(term) = &run.pane.term {
        command.env("TERM", term);
    }
    Ok(command)
}

fn script_command(run: &Run, script: &str) -> Result<Command> {
    let mut command = run.command("bash");
    if script.len() <= shell::MAX_SCRIPT_BYTES {
        shell::run_script(&mut command, script);
    } else {
        let file = run.store.job_dir(&run.name).join("script");
        files::replace(&file, shell::finishing(script, &run.cwd).as_bytes())
            .map_err(run.store.cannot("write the script"))?;
        let file = shlex::try_quote(&file.to_string_lossy()).cannot("quote a path")?.into_owned();
        shell::run_script(&mut command, &format!(r#"eval -- "$(<{file})""#));
    }
    Ok(command)
}

/// Passes on what reaches the job from outside: keys, steers and the pane's size.
async fn attend(run: &Run, bash: &Bash, terminal: &Terminal, mut resizes: Signal) -> Infallible {
    run.inbox.open();
    loop {
        tokio::select! {
            _ = resizes.recv() => terminal.resize(run.pane.size()),
            // Keys are read even when they go nowhere, or a full queue would hold back Ctrl-C.
            keys = run.pane.keys() => if bash.io == Io::Interactive {
                type_keys(terminal, &keys).await.or_log("pass keys on");
            },
            (id, text) = run.inbox.next() => run.inbox.settle(id, type_line(terminal, &text).await),
        }
    }
}

async fn type_line(terminal: &Terminal, text: &str) -> Result<()> {
    if let Some(limit) = terminal.line_limit()
        && text.lines().any(|line| line.len() > limit)
    {
        return Err(Error::refused(format!("the job's terminal takes {limit} bytes a line"))
            .hint("send shorter lines, or put the text in a file"));
    }
    // The Enter key sends `\r`.
    let keys = text.lines().collect::<Vec<_>>().join("\r") + "\r";
    type_keys(terminal, keys.as_bytes()).await
}

async fn type_keys(terminal: &Terminal, keys: &[u8]) -> Result<()> {
    match tokio::time::timeout(TYPING_TIMEOUT, terminal.ours.write_all(keys)).await {
        Ok(typed) => typed.cannot("type into the job's terminal"),
        Err(_) => Err(Error::failed("the job is not reading its input; not all of it arrived")),
    }
}
