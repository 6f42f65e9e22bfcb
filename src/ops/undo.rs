//! `/undo`: capture a file-tool call, find the last turn, and put its files back.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::{Name, Role};
use crate::sys;
use crate::undo::copies::Copies;
use crate::undo::report::{self, Report};
use crate::undo::targets::FILE_TOOLS;
use crate::undo::turn::{CAPTURE_ENTRY, Rewind, Turn};
use crate::undo::{Capture, Project, capture, restore};

/// What a host needs to know at its start.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "UndoSetup"))]
pub struct Setup {
    /// The tools whose calls it must capture.
    tools: &'static [&'static str],
    /// The type of the session entries in which it saves the captures.
    entry: &'static str,
}

/// `branch` is the session's entries from the root to the present.
#[derive(Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "UndoRequest"))]
pub enum Request {
    Capture {
        cwd: PathBuf,
        call: capture::FileToolCall,
    },
    /// Changes nothing.
    Find {
        #[cfg_attr(test, ts(type = "unknown[]"))]
        branch: Vec<Value>,
    },
    Restore {
        cwd: PathBuf,
        #[cfg_attr(test, ts(type = "unknown[]"))]
        branch: Vec<Value>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "UndoReply"))]
pub enum Reply {
    Captured(Capture),
    /// `None` if there is no turn.
    Found(Option<Rewind>),
    Restored(Report),
}

/// `None` if undo is off.
pub fn setup() -> Option<Setup> {
    let tools = if undoes_files() { &FILE_TOOLS[..] } else { &[] };
    (!is_set("PI_NO_SESSION_UNDO")).then_some(Setup { tools, entry: CAPTURE_ENTRY })
}

pub fn run(caller: &Caller, request: Request) -> Result<Reply> {
    let session = caller.require_parent()?;
    let copies = Copies::from_env();
    Ok(match request {
        Request::Capture { cwd, call } => {
            // Expire old copies here, because someone who never starts a job has no wrapper to do
            // it.
            let settings = caller.settings(&caller.dir);
            if let Ok(retention) = settings.and_then(|own| own.shared_retention(&caller.agent_dir))
            {
                copies.expire_if_due(retention);
            }
            Reply::Captured(capture::take(&Project::new(cwd), &copies, session, call))
        }
        Request::Find { branch } => Reply::Found(Turn::last_in(&branch).map(|turn| turn.rewind())),
        Request::Restore { cwd, branch } => {
            let turn = Turn::last_in(&branch)
                .ok_or_else(|| Error::refused("there is no turn to undo").hint("send a prompt"))?;
            let restored =
                undoes_files().then(|| restore::run(&Project::new(cwd), &copies, session, &turn));
            Reply::Restored(report::of(&turn, restored.as_ref(), &live_jobs(caller, &turn)))
        }
    })
}

/// Those that the turn started, and that the model will not remember starting.
fn live_jobs(caller: &Caller, turn: &Turn) -> Vec<Name> {
    let names = caller.store.live_where(|entry| entry.parent == caller.parent).unwrap_or_default();
    let jobs = names.iter().filter_map(|name| caller.store.read(name).ok()?);
    let ours = jobs.filter(|job| {
        job.is_live() && job.plan.role != Role::SideQuestion && job.started_at >= turn.started_at()
    });
    ours.map(|job| job.name).collect()
}

fn undoes_files() -> bool {
    !is_set("PI_FILE_UNDO_OFF")
}

fn is_set(variable: &str) -> bool {
    sys::env(variable).is_some_and(|value| !matches!(&*value, "0" | "false" | "off" | "no"))
}
