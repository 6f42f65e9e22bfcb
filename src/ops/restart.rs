//! `restart`: run jobs' plans again as new jobs, stopping the old ones if they still run.

use crate::control::interrupted::note_successor;
use crate::control::launch::{Launched, launch};
use crate::control::plan::rerun::{self, Mode};
use crate::control::plan::{Draft, options};
use crate::control::resolve::resolve;
use crate::control::{Caller, kill, prepare};
use crate::error::{Error, Result};
use crate::job::{Kind, Name, Record, Role, Status, pool};
use crate::sys::tmux;
use crate::worktree;

#[derive(Default)]
pub struct Changes {
    /// Another script to run.
    pub command: Option<String>,
    /// Of a group, only the members that are not done.
    pub only_failed: bool,
    pub new_env: bool,
}

pub enum Restarted {
    As(Box<Launched>),
    /// With `only_failed`, this group has nothing to run again.
    AllDone(Name),
}

impl Restarted {
    pub fn all_done(group: &Name) -> String {
        format!("Nothing has failed in {group}, so no job was started.")
    }
}

/// Each job starts behind those among them that it comes after, and waits for their new runs.
pub async fn run(
    caller: &Caller,
    jobs: &[Name],
    changes: &Changes,
    mut announce: impl FnMut(Restarted) -> Result<()>,
) -> Result<()> {
    let mut records = Vec::new();
    for job in jobs {
        let old = resolve(caller, job.as_str()).await?;
        check(caller, &old, changes)?;
        records.push(old);
    }
    let mut started = Vec::new();
    for old in rerun::in_order(records) {
        let restarted = restart(caller, old, changes, &started).await?;
        if let Restarted::As(launched) = &restarted {
            started.push(launched.record.name.clone());
        }
        announce(restarted)?;
    }
    Ok(())
}

pub async fn one(caller: &Caller, job: &str, changes: &Changes) -> Result<Restarted> {
    let old = resolve(caller, job).await?;
    check(caller, &old, changes)?;
    restart(caller, old, changes, &[]).await
}

fn check(caller: &Caller, old: &Record, changes: &Changes) -> Result<()> {
    let refuse =
        |what: &str, hint: &str| Err(Error::refused(format!("{} {what}", old.name)).hint(hint));
    if changes.only_failed && old.plan.kind.group().is_none() {
        refuse("has no items", "leave --failed out")
    } else if changes.only_failed && old.is_live() {
        refuse("is still at work on its items", "wait for its end, or kill it first")
    } else if !old.plan.kind.can_restart() {
        let hint = format!("`bg_status {}` shows what it ran; start that as a new job", old.name);
        refuse("cannot be restarted", &hint)
    } else if old.plan.role == Role::SideQuestion {
        Err(Error::refused("a side question cannot be restarted").hint("ask it again with /btw"))
    } else if old.is_live() && caller.ancestors().contains(&old.name) {
        let hint = "stopping it would stop this command too; restart it from elsewhere";
        refuse("cannot be restarted from inside", hint)
    } else {
        Ok(())
    }
}

async fn restart(
    caller: &Caller,
    old: Record,
    changes: &Changes,
    started: &[Name],
) -> Result<Restarted> {
    let store = &caller.store;
    if changes.only_failed && store.members(&old)?.iter().all(|it| it.status == Status::Done) {
        return Ok(Restarted::AllDone(old.name));
    }
    let caller = Caller { parent: caller.parent.clone().or(old.parent.clone()), ..caller.clone() };
    // Plan the new job first, so that any refusal comes before the old job is stopped.
    plan(&caller, old.clone(), changes, started)?;
    if let Some(tree) = old.workspace.worktree.as_ref().filter(|tree| worktree::exists(tree)) {
        prepare::check_idle(store, tree, Some(&old.name)).await?;
    }
    tmux::version().await?;

    let stopped = kill::kill(store, &old.name, "restarted").await?;
    super::kill::check_stopped(&stopped)?;
    let launched = launch(&caller, plan(&caller, stopped, changes, started)?).await?;
    note_successor(store, &old.name, &launched.record.name);
    Ok(Restarted::As(launched.into()))
}

fn plan(caller: &Caller, old: Record, changes: &Changes, started: &[Name]) -> Result<Draft> {
    let name = old.name.clone();
    let mode = Mode::Restart { only_failed: changes.only_failed };
    let request = rerun::Request { mode, new_env: changes.new_env, started };
    let mut draft = rerun::plan(caller, old, request)?;
    let Some(command) = &changes.command else { return Ok(draft) };
    options::check_text(command)?;
    let pools = caller.settings(&draft.plan.dir)?.pools;
    let is_here = !draft.plan.is_mirrored();
    let plan = draft.plan.single_mut();
    let Kind::Bash(bash) = &mut plan.kind else {
        return Err(Error::refused(format!("{name} runs no command")).hint("leave --command out"));
    };
    bash.command = command.clone();
    bash.argv.clear();
    bash.rewritten = None;
    for pool in pool::needs(&[], is_here.then_some(command), &pools)?.into_keys() {
        plan.needs.entry(pool).or_insert(1);
    }
    Ok(draft)
}
