//! `worktree`: look at an ended job's work, land it, or discard it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::control::{Caller, prepare};
use crate::error::Result;
use crate::guard;
use crate::job::worktree::Change;
use crate::job::{Name, Record};
use crate::sys::git::Git;
use crate::text::{listed, one_line};
use crate::worktree::{self, Landing};

#[derive(
    Debug, Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Diff,
    Apply,
    #[serde(alias = "cherry_pick")]
    CherryPick,
    Merge,
    Discard,
}

#[derive(Serialize)]
pub struct Reply {
    pub job: Name,
    pub changes: Vec<Change>,
    /// What was done, in words.
    pub text: String,
    /// The checkout's new HEAD.
    pub commit: Option<String>,
    /// After `discard`: the git ref, and the folder, that hold the work.
    pub saved: Option<String>,
    pub moved: Option<PathBuf>,
    #[serde(skip)]
    pub patch: Vec<u8>,
}

/// With `binary`, a diff carries binary files' contents, so that `git apply` can take all of it.
pub async fn run(caller: &Caller, job: &str, action: Action, binary: bool) -> Result<Reply> {
    let mut record = super::status::run(caller, job).await?;
    let tree = prepare::idle_worktree(&caller.store, &record).await?;
    let work = worktree::work(&tree)?;
    let mut files =
        if work.changes.is_empty() { "no changed files".into() } else { listed(&work.changes) };
    files.extend(worktree::other_repositories(&tree)?.map(|warning| format!("; {warning}")));
    let (job, changes) = (record.name.clone(), work.changes.clone());
    let mut reply = Reply {
        job,
        changes,
        text: String::new(),
        commit: None,
        saved: None,
        moved: None,
        patch: Vec::new(),
    };
    let how = match action {
        Action::Diff => {
            let text = format!("{}: {files}.", tree.path.display());
            return Ok(Reply { text, patch: worktree::diff(&tree, &work, binary)?, ..reply });
        }
        Action::Discard => {
            let worktree::Discarded { saved, moved } =
                prepare::discard(&caller.store, &mut record).await?;
            let mut text =
                format!("Removed {} and the branch {}.", tree.path.display(), tree.branch);
            text.extend(
                saved
                    .iter()
                    .map(|saved| format!("\nTo get the work back: git branch recovered {saved}")),
            );
            text.extend(
                moved
                    .iter()
                    .map(|dir| format!("\nWhat git does not track is now in {}", dir.display())),
            );
            return Ok(Reply { text, saved, moved, ..reply });
        }
        Action::Apply => Landing::Apply,
        _ if guard::covers(&Git::at(&tree.checkout).common_dir()?) => {
            return Err(guard::refusal("merge or cherry-pick"));
        }
        Action::CherryPick => Landing::CherryPick,
        Action::Merge => Landing::Merge,
    };
    let checkout = tree.checkout.display();
    reply.text = match worktree::land(&tree, &work, how, &message(&record))? {
        None => format!("Nothing to do: {checkout} already has this work."),
        Some(_) if how == Landing::Apply => format!("Applied to {checkout}, uncommitted: {files}."),
        Some(commit) => {
            format!("Committed in {checkout} as {:.10}: {files}.", reply.commit.insert(commit))
        }
    } + "\nThe worktree stays until you discard it.";
    Ok(reply)
}

fn message(record: &Record) -> String {
    one_line(record.plan.work().trim().lines().next().unwrap_or_default(), 72)
}
