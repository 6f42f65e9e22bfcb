//! The command line: parse, call an operation, print.

mod args;
mod completion;
mod git_work;
mod launch;
mod morning;
mod parse;
mod print;
mod setup;
mod summary;
mod takeover;
mod verbs;
mod views;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use crate::control::Caller;
use crate::control::session::WRAP_VERB;
use crate::error::{Context, Result};
use crate::extension::keeper;
use crate::mcp::wake;
use crate::permissions::hook;
use crate::sys::{login, ssh};
use crate::worker::machine::link;
use crate::worktree::{REMOVE, SWITCH};
use crate::{extension, guard, remote, sys, wrapper};

/// Runs the `pi-bg` command with this process's arguments.
pub fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        tracing::debug!(kind = ?error.kind, "the command failed");
        print::error(&error);
        let code = print::exit_code(&error);
        print::error_as_json(&error.to_string(), error.hint.as_deref(), code);
        ExitCode::from(code)
    })
}

fn run() -> Result<ExitCode> {
    let words = parse::expand_alias(std::env::args_os().collect());
    let called = words.first().cloned().unwrap_or_default();
    if let Some(program) = guard::PROGRAMS.iter().find(|name| Path::new(&called).ends_with(name)) {
        match guard::stand_in(program)? {}
    }
    if sys::env(keeper::SETUP).is_some() && words.get(1).is_some_and(|flag| flag == "-c") {
        match keeper::stand_in()? {}
    }
    match words.get(1..).unwrap_or_default() {
        [verb] if verb == login::VERB => {
            return print::line(&login::describe(Caller::is_own_variable))
                .map(|()| ExitCode::SUCCESS);
        }
        [verb, spec] if verb == hook::VERB => return Ok(hook::run(&spec.to_string_lossy())),
        [verb, _, ..] if verb == ssh::VERB => {
            return print::line(ssh::GREETING).map(|()| ExitCode::SUCCESS);
        }
        // SAFETY: the runtime, and so any other thread, is yet to start.
        [verb] if verb == ssh::VERB => unsafe { login::adopt() },
        [verb, dir] if verb == SWITCH.verb => return Ok(SWITCH.serve(dir.as_ref())),
        [verb, dir] if verb == REMOVE.verb => return Ok(REMOVE.serve(dir.as_ref())),
        _ => {}
    }
    sys::inheritance::unblock_signals();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.cannot("start")?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, dispatch(words));
    // Threads that still wait for a lock must not hold up the exit.
    runtime.shutdown_background();
    result
}

/// The internal verbs come before clap, which keeps them out of the help and the completions,
/// and the parser's memory out of every wrapper.
async fn dispatch(words: Vec<OsString>) -> Result<ExitCode> {
    match (words.get(1), words.get(2)) {
        (Some(verb), Some(socket)) if verb == WRAP_VERB => {
            Box::pin(wrapper::wrap(Path::new(&socket))).await?;
        }
        (Some(verb), None) if verb == extension::VERB => Box::pin(extension::serve()).await?,
        (Some(verb), None) if verb == ssh::VERB => Box::pin(remote::serve()).await?,
        (Some(verb), Some(host)) if verb == link::VERB && words.len() == 5 => {
            Box::pin(link::serve(&host.to_string_lossy(), words[3].as_ref(), words[4].as_ref()))
                .await?;
        }
        (Some(verb), Some(host)) if verb == wake::VERB => {
            let host = clap::ValueEnum::from_str(&host.to_string_lossy(), false)
                .cannot("name the host")?;
            // An exit code of 2 would be taken for a message, or for a veto.
            return Box::pin(wake::hook(host)).await.cannot("run the hook");
        }
        (Some(verb), None) if verb == completion::VERB => completion::job_names()?,
        (Some(verb), json) if verb == launch::STAY_VERB => {
            return Box::pin(launch::stay(json.is_some())).await;
        }
        _ => return Box::pin(verbs::run(parse::verb(words))).await,
    }
    Ok(ExitCode::SUCCESS)
}
