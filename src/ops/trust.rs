//! `trust`: allow this project's files to do what an untrusted project's may not, or revoke that.

use crate::control::Caller;
use crate::error::{Context, Error, Result};
use crate::settings::trust;
use crate::sys::{self, files};
use crate::text::{keys, value};

/// What other vendors' agents set for the commands of their models.
const AGENT_SHELLS: [&str; 6] =
    ["CLAUDECODE", "CODEX_THREAD_ID", "GEMINI_CLI", "COPILOT_CLI", "OPENCODE", "CURSOR_AGENT"];

/// Returns what it did, in words.
pub fn run(caller: &Caller, revoke: bool) -> Result<String> {
    let Caller { agent_dir, dir, .. } = caller;
    if revoke {
        let had = trust::revoke(agent_dir, dir).cannot("revoke the trust")?;
        let verb = if had { "is no longer" } else { "was not" };
        return Ok(format!("{} {verb} trusted.", trust::project(dir).display()));
    }
    if caller.lineage().by_model || AGENT_SHELLS.iter().any(|name| sys::env(name).is_some()) {
        return Err(Error::refused("only a person can trust a project")
            .hint("ask them to read its files and run `pi-bg trust` in their own terminal"));
    }
    if !dir.is_dir() {
        return Err(Error::refused("the working directory is gone").hint("run this in the project"));
    }
    let set_up = pin_set_up(caller)?.unwrap_or_default();
    let project = trust::give(agent_dir, dir).cannot("note the trust")?;
    Ok(format!("{} is trusted.{set_up}", project.display()))
}

/// Pins the project's settings, and says what they will run.
fn pin_set_up(caller: &Caller) -> Result<Option<String>> {
    let Some(file) = trust::project_file(&caller.dir) else { return Ok(None) };
    let text = files::read_text(&file)?;
    let fields = match text.trim() {
        "" => Default::default(),
        _ => keys::respell(files::parse_json(&file, &text)?, &[trust::PINNED_KEY])?,
    };
    trust::give_pin(&caller.agent_dir, &file, &text).cannot("note the trust")?;
    Ok(fields.get(trust::PINNED_KEY).filter(|script| script.is_string()).map(|script| {
        let file = file.display();
        let script = value::text(script);
        format!("\nUntil {file} changes, each new worktree will run:\n{script}")
    }))
}
