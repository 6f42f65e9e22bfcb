//! `trust`: let this project's settings name a set-up script, or take that back.

use serde_json::Value;

use crate::control::Caller;
use crate::error::{Context, Error, Result};
use crate::settings::{self, trust};
use crate::sys::files;

/// Returns what it did, in words.
pub fn run(caller: &Caller, revoke: bool) -> Result<String> {
    let file = settings::project_file(&caller.dir).ok_or_else(|| {
        Error::refused(format!("there is no .pi/bg.json in {} or above", caller.dir.display()))
            .hint("run this in the project whose settings you mean")
    })?;
    let shown = file.display();
    if revoke {
        let had = trust::revoke(&caller.agent_dir, &file).cannot("revoke the trust")?;
        return Ok(format!("{shown} {} trusted.", if had { "is no longer" } else { "was not" }));
    }
    if caller.lineage().by_model {
        return Err(Error::refused("only a person can trust a project's settings")
            .hint("ask them to read .pi/bg.json and run `pi-bg trust`"));
    }
    let text = files::read_text(&file)?;
    let script = files::parse_json::<Value>(&file, &text)?[trust::KEY].take();
    trust::give(&caller.agent_dir, &file, &text).cannot("note the trust")?;
    Ok(match script.as_str() {
        Some(script) => {
            format!("{shown} is trusted until it changes. Each new worktree will run:\n{script}")
        }
        None => format!("{shown} is trusted until it changes. It has no {}.", trust::KEY),
    })
}
