//! `status`: a job's true state.

use crate::control::resolve::resolve;
use crate::control::{Caller, ports, wait};
use crate::error::Result;
use crate::job::{Colour, Record};
use crate::sys::blocking;
use crate::worktree;

pub async fn run(caller: &Caller, job: &str) -> Result<Record> {
    let mut record = wait::settled(&caller.store, &resolve(caller, job).await?.name).await?;
    ports::look_up(&caller.store, [&mut record]).await;
    note_if_unchecked(&mut record).await;
    Ok(record)
}

/// A verdict holds for one tree, and work may have gone on in the worktree since.
pub async fn note_if_unchecked(record: &mut Record) {
    let tree = record.kept_worktree().filter(|tree| worktree::exists(tree)).cloned();
    let (Some(tree), Some(verdict)) = (tree, &mut record.progress.verdict) else { return };
    let work = blocking::run(move || worktree::work(&tree)).await;
    if work.is_ok_and(|work| work.tree != verdict.tree) {
        verdict.colour = Colour::Unchecked;
    }
}
