//! `takeover` at the terminal: the interactive agent, and then the question of whether the job goes on.

use std::io::{self, IsTerminal, Write};

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::print;
use crate::control::{Caller, kill};
use crate::error::{Context, Error, Result};
use crate::ops;
use crate::sys::blocking;

pub async fn run(caller: &Caller, job: &str) -> Result<()> {
    let store = &caller.store;
    let mut worker = ops::takeover::find(caller, job).await?;
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(Error::refused("a takeover needs a terminal")
            .hint("`pi-bg steer --now` interrupts the job with a message"));
    }
    // From here on Ctrl-C is meant for the agent.
    let _caught = signal(SignalKind::interrupt()).cannot("catch Ctrl-C")?;
    let claim = worker.pause(store).await?;
    let slug = worker.job.slug().to_owned();
    let is_paused = worker.agent.is_live();
    // Blocking is fine here, since this process has nothing else to do meanwhile.
    if let Err(cause) = worker.command.status() {
        worker.go_on(store).await;
        let program = worker.command.get_program().display();
        return Err(Error::failed(format!("cannot run {program}"))
            .because(cause)
            .hint("install it; the job goes on as before"));
    }
    drop(claim);

    let interrupts = signal(SignalKind::interrupt()).cannot("catch Ctrl-C")?;
    let words = match (ask(&slug, is_paused, interrupts).await, is_paused) {
        (Some(true), true) if worker.go_on(store).await => format!("{slug} goes on."),
        (Some(true), _) => {
            let text = "Go on with your task from where we are now.".into();
            ops::steer::run(caller, worker.job.as_str(), text, false).await?.words("--now")
        }
        (Some(false), true) => {
            let stopped = kill::kill(store, &worker.job, "stopped after a takeover").await?;
            ops::kill::check_stopped(&stopped)?;
            format!("{slug} is stopped, and its work is kept. A steer continues it.")
        }
        (None, true) => format!("\n{slug} stays paused. `pi-bg takeover {slug}` asks again."),
        (_, false) => return Ok(()),
    };
    print::prose(&words)
}

/// Returns `None` after Ctrl-C or at the end of the input.
async fn ask(slug: &str, default: bool, mut interrupts: Signal) -> Option<bool> {
    loop {
        let choices = if default { "[Y/n]" } else { "[y/N]" };
        write!(io::stdout(), "Let {slug} go on in the background? {choices} ").ok()?;
        io::stdout().flush().ok()?;
        let line = tokio::select! {
            line = blocking::run(|| io::stdin().lines().next()) => line?.ok()?,
            _ = interrupts.recv() => return None,
        };
        match line.trim().to_lowercase().as_str() {
            "" => return Some(default),
            "y" | "yes" => return Some(true),
            "n" | "no" => return Some(false),
            _ => {}
        }
    }
}
