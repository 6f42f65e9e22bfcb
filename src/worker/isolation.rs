//! A job's worktree, from its set-up to the question of whether it holds anything.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::Run;
use crate::checks::definitions;
use crate::control::prepare::{self, Prepared};
use crate::control::repair;
use crate::error::{Context, Error, OrLog, Result};
use crate::job::{Outcome, Worktree};
use crate::settings::Settings;
use crate::sys::git::Git;
use crate::sys::lock::{self, Lock};
use crate::sys::{blocking, shell};
use crate::worktree::transfer::remote_trees;
use crate::worktree::{self, CheckTree};

/// Only so that a command which hangs does not keep a job with no timeout for ever.
pub const SETUP_TIMEOUT: Duration = Duration::from_secs(3600);

pub async fn set_up(run: &Run) -> Result<()> {
    if run.record().ancestors.is_empty()
        && let Some((top, script)) = remote_trees::due_setup(&run.cwd)
    {
        run_setup(run, &script, &top, &top).await?;
        return remote_trees::finish_setup(&top);
    }
    if let Some(tree) = run.worktree()
        && tree.removed
        && run.plan.isolation.is_some()
    {
        make_now(run, tree).await?;
    }
    let Some(mut tree) = run.worktree().filter(|tree| tree.awaits_setup) else {
        return Ok(());
    };
    if run.store.has_check_trees() {
        let settings = run.settings.clone();
        tree = blocking::run(move || add_kept_packages(tree, &settings)).await?;
    }
    // A job on another machine has its tree there set up instead.
    let script = if run.plan.is_mirrored() { None } else { run.settings.worktree_setup.as_ref() };
    if let Some(script) = script {
        run_setup(run, script, &tree.path, &tree.checkout).await?;
    }
    tree.awaits_setup = false;
    let ready = tree.clone();
    let is_set_up = script.is_some();
    blocking::run(move || {
        if is_set_up { worktree::mark_ready(&ready, true) } else { worktree::describe(&ready) }
    })
    .await;
    run.update(|record| record.workspace.worktree = Some(tree)).or_log("store the record");
    Ok(())
}

async fn run_setup(run: &Run, script: &str, top: &Path, checkout: &Path) -> Result<()> {
    run.say("setting up the worktree");
    let mut command = run.command("bash");
    shell::run_script(command.current_dir(top), script).env("PWD", top);
    command.env("PI_BG_CHECKOUT", checkout);
    let print = async |bytes: &[u8]| run.output.pour(bytes).await;
    let ran = run.children.run(command, SETUP_TIMEOUT, run.settings.kill_grace, print).await;
    let outcome = ran.cannot("run worktree_setup")?.outcome;
    match outcome.map_or(Some("no end within an hour".into()), |outcome| outcome.error) {
        Some(how) => Err(Error::failed(format!("worktree_setup failed: {how}"))),
        None => Ok(()),
    }
}

/// The worktree may begin on work that has added a dependency, which the checkout lacks.
fn add_kept_packages(mut tree: Worktree, settings: &Settings) -> Result<Worktree> {
    let checkout = Git::at(&tree.checkout);
    let dependencies = definitions::dependencies(&checkout, &checkout.tree_of(&tree.base)?)?;
    if let Some(kept) = CheckTree::with_packages(&checkout, &dependencies, settings)? {
        tree.provided.extend(kept.give_packages(&tree.path, settings)?);
        worktree::mark_ready(&tree, false);
    }
    Ok(tree)
}

/// For a job that has waited for others.
async fn make_now(run: &Run, mut tree: Worktree) -> Result<()> {
    let mut prepared = Prepared::default();
    prepared
        .worktree(&run.store, worktree::ready, &mut tree, &run.plan.slug, &run.settings)
        .await?;
    let plan = Arc::clone(&run.plan);
    let settings = run.settings.clone();
    let from = tree.from.clone();
    let check = move || worktree::plan(&plan.dir, from, &plan.kind.own_files(), &settings);
    if let Err(dirt) = blocking::run(check).await {
        tree.runtime.caveats.push(format!("its worktree starts from HEAD, although {dirt}"));
    }
    tree.runtime.caveats.iter().for_each(|caveat| run.say(caveat));
    run.update(|record| record.workspace.worktree = Some(tree))?;
    run.refresh_environment();
    // From here on the record owns the worktree.
    if let Some(launch) = &prepared.launch {
        run.store.end_launch(&launch.id)?;
    }
    Ok(())
}

/// Two loops in one working tree would roll back each other's work.
pub fn claim_tree(run: &Run, git: &Git) -> Result<Option<Lock>> {
    Lock::try_acquire(&run.store.lock_path(&["loop", &git.top.to_string_lossy()]))
        .map_err(run.store.cannot("take a lock"))
}

pub fn taken() -> Outcome {
    Outcome::exited(2).because(
        "refused: another loop is at work in this tree; give this one --worktree or --after",
    )
}

/// Notes the changed files, and removes a worktree that holds nothing.
pub async fn tidy(run: &Run) {
    if run.plan.kind.has_parts() || run.plan.awaited().next().is_some() {
        // It may have been stopped while it made a worktree.
        repair::abandoned_launches(&run.store).await;
    }
    let Some(mut tree) = run.worktree() else { return };
    if run.plan.isolation.is_none() || tree.removed {
        return;
    }
    let is_in_use = !matches!(prepare::job_in(&run.store, &tree.path, &run.name).await, Ok(None))
        || lock::is_in_use(&prepare::takeover_mark(&run.store, &tree));
    let (changes, tree) = blocking::run(move || (worktree::tidy(&mut tree, is_in_use), tree)).await;
    run.update(|record| {
        record.workspace.worktree = Some(tree);
        record.progress.changes = changes;
    })
    .or_log("store the record");
}
