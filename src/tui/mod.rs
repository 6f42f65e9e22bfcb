//! `pi-bg ui`, the dashboard. This file is its loop: draw, sleep until something happens, pass it
//! to the state, and do what the state asks for.

mod action;
mod draw;
mod feed;
mod keys;
mod list;
mod pager;
mod screen;
mod state;

use std::io::{self, IsTerminal, Write};
use std::process::{ExitCode, Stdio};
use std::rc::Rc;
use std::time::Duration;

use action::{Action, Done};
use keys::Effect;
use ratatui::crossterm::event;
use rustix::process::Signal;
use screen::{Screen, Signals};
use state::State;
use tokio::sync::Notify;
use tokio::task::{JoinSet, spawn_blocking};

use crate::control::Caller;
use crate::error::{Context, Error, Result};
use crate::job::Name;
use crate::ops;
use crate::sys::inheritance::{self, Inheritance};
use crate::sys::{self, process};

type Actions = JoinSet<(Action, Result<Done>)>;

pub async fn run(caller: Caller) -> Result<ExitCode> {
    let is_dumb = sys::env("TERM").is_some_and(|term| term == "dumb");
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() || is_dumb {
        return Err(Error::refused("the dashboard needs a terminal")
            .hint("`pi-bg list --all` shows the jobs without one"));
    }
    // Found now, so that a restart still works after an upgrade.
    sys::own_binary()?;
    // Taken first, so that restarted jobs get the person's own limits.
    let inheritance = Some(Inheritance::capture(Caller::is_own_variable));
    // Each live job is followed over a socket, and a shell may allow as few as 256 files.
    inheritance::lift_own_limits();
    // With no parent it sees everyone's jobs, and a restart keeps the job's own.
    let caller = Caller { parent: None, host: None, inheritance, ..caller };
    let mut signals = Signals::catch()?;
    let mut actions = Actions::new();
    screen::restore_on_panic();
    let shown = show(&caller, &mut signals, &mut actions).await;
    tokio::select! {
        finished = finish(actions) => shown.and_then(|code| finished.map(|()| code)),
        code = signals.next() => Ok(code),
    }
}

async fn show(caller: &Caller, signals: &mut Signals, actions: &mut Actions) -> Result<ExitCode> {
    let wants_older = Rc::new(Notify::new());
    let mut news = feed::start(caller.clone(), Rc::clone(&wants_older));
    let mut state = State::new(caller.clone());
    let mut screen = Screen::take()?;
    // One event at a time, so that nothing reads the keyboard while tmux has it.
    let mut input = spawn_blocking(event::read);
    let mut hang_up = std::pin::pin!(sys::reader_gone());
    loop {
        screen.draw(|frame| draw::all(frame, &mut state))?;
        state.calls.drain(..).try_for_each(|line| screen.notify(&line))?;
        let next_second = Duration::from_millis(1000 - sys::now().rem_euclid(1000).unsigned_abs());
        tokio::select! {
            code = signals.next() => return Ok(code),
            () = &mut hang_up => return Ok(screen::ended_by(Signal::HUP)),
            event = &mut input => {
                let event = event.map_err(io::Error::from).flatten().cannot("read the keyboard")?;
                match keys::handle(&mut state, &event) {
                    Some(Effect::Quit) => return Ok(ExitCode::SUCCESS),
                    Some(Effect::Repaint) => screen.forget()?,
                    Some(Effect::Start(action)) => {
                        state.begin(&action);
                        let caller = caller.clone();
                        actions.spawn_blocking(move || (action.clone(), action.run(&caller)));
                    }
                    Some(Effect::Attach(job)) => {
                        screen.suspend();
                        match attach(caller, &job, signals).await {
                            Ok(Some(code)) => return Ok(code),
                            Ok(None) => {}
                            Err(error) => state.message = Some(Err(error)),
                        }
                        screen.resume()?;
                    }
                    Some(Effect::TakeOver(job)) => {
                        screen.suspend();
                        state.message = take_over(caller, &job).await.err().map(Err);
                        signals.forget_interrupts()?;
                        screen.resume()?;
                    }
                    None => {}
                }
                state.list.looks_further().then(|| wants_older.notify_one());
                input = spawn_blocking(event::read);
            }
            news = news.recv() => {
                state.learn(news.ok_or_else(|| Error::failed("the watch on the jobs ended"))??);
            }
            Some(ended) = actions.join_next() => {
                let (action, done) = ended.cannot("finish an action")?;
                state.end(&action, done);
            }
            () = tokio::time::sleep(next_second), if state.list.has_live() => {}
        }
    }
}

/// Lends the terminal to `pi-bg takeover`.
async fn take_over(caller: &Caller, job: &Name) -> Result<()> {
    ops::takeover::find(caller, job.as_str()).await?;
    let mut command = tokio::process::Command::new(sys::own_binary()?);
    match command.args(["takeover", job.as_str()]).status().await.cannot("run pi-bg")?.success() {
        true => Ok(()),
        false => Err(Error::failed("the takeover failed")
            .hint(format!("`pi-bg takeover {job}` in a shell says why"))),
    }
}

/// Returns when the person has detached or, with an exit code, when a signal ends the dashboard.
async fn attach(caller: &Caller, job: &Name, signals: &mut Signals) -> Result<Option<ExitCode>> {
    let mut client =
        tokio::process::Command::from(ops::attach::client(caller, job.as_str()).await?);
    // tmux draws through its stdin. Its "[detached]" would litter the shell's screen.
    let client = client.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().cannot("run tmux")?;
    let pid = client.id();
    let mut ended = std::pin::pin!(client.wait_with_output());
    let output = tokio::select! {
        output = &mut ended => output.cannot("wait for tmux")?,
        code = signals.next() => {
            // Send TERM and not KILL, so that the client restores the terminal.
            if pid.is_some_and(|pid| process::send(pid, Signal::TERM)) {
                _ = ended.await;
            }
            return Ok(Some(code));
        }
    };
    match String::from_utf8_lossy(&output.stderr).trim() {
        said if output.status.success() || said.is_empty() => Ok(None),
        said => Err(Error::failed(format!("tmux cannot attach: {said}"))
            .hint("Enter shows the job's output here")),
    }
}

/// Waits for the running actions, so that leaving cannot interrupt one, such as a restart between
/// its stop and its start.
async fn finish(mut actions: Actions) -> Result<()> {
    if !actions.is_empty() {
        _ = writeln!(io::stderr(), "Finishing what you started; Ctrl-C leaves at once.");
    }
    let mut finished = Ok(());
    while let Some(ended) = actions.join_next().await {
        match ended.cannot("finish an action")?.1 {
            Ok(Done::Said(words) | Done::Started(_, words)) => {
                _ = writeln!(io::stderr(), "{words}")
            }
            Ok(Done::Diff(_)) => {}
            Err(error) => finished = Err(error),
        }
    }
    finished
}
