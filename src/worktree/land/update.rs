//! Bringing a branch's tip into a worktree. Afterwards the work is measured against that tip, so
//! whatever resolves the conflicts there also lands.

use std::path::PathBuf;

use super::commit::Committer;
use super::prepare::has_usable_commits;
use super::{branch, markers};
use crate::error::{Error, OrLog, Result};
use crate::job::Worktree;
use crate::job::landing::Onto;
use crate::sys::git::Git;
use crate::sys::{crash, files};
use crate::worktree::switch::{self, Head, Switch};
use crate::worktree::{Work, claim, describe, exists, inside, landed_ref, name};

#[derive(Default)]
pub struct Updated {
    /// False if the worktree had the tip already.
    pub has_changed: bool,
    pub conflicts: Vec<String>,
    /// Whether the job's own commits have become uncommitted changes.
    pub has_undone_commits: bool,
    /// The git ref that holds the work as it was, if the worktree no longer shows all of that.
    pub saved: Option<String>,
    /// The folder with copies of overwritten files that git did not hold byte for byte.
    pub rescued: Option<PathBuf>,
}

pub fn update(worktree: &mut Worktree, work: &Work, onto: &Onto) -> Result<Updated> {
    let git = inside(worktree)?;
    let tip = branch::commit(&Git::at(&worktree.checkout), onto).or(onto.start.clone());
    let tip = tip.ok_or_else(|| branch::gone(onto))?;
    if tip == worktree.base {
        return Ok(Updated::default());
    }
    check_ready(&git, worktree, work)?;
    let (tree, conflicts) = merge(&git, worktree, work, &tip, onto)?;

    let mut head = tip.clone();
    let mut has_undone_commits = work.tip != worktree.head;
    if git.is_ancestor(&tip, &work.tip) && git.is_ancestor(&worktree.head, &tip) {
        head = work.tip.clone();
        has_undone_commits = false;
    } else if has_usable_commits(worktree, work, &worktree.base)? {
        let committer = Committer::careful(&git, worktree, false)?;
        let range = format!("{}..{}", worktree.head, work.tip);
        if let Ok(copies) = committer.unwrap_or(Committer::plain(&git)).cherry_pick(&tip, &range) {
            head = copies;
            has_undone_commits = false;
        }
    }
    let mut saved = None;
    if has_undone_commits || !conflicts.is_empty() {
        let before = git.keep(&work.tree, &[&work.tip], "Before the update")?;
        saved = Some(git.pin(&format!("{}/before-update", name(worktree)), &before)?);
    }

    let pending =
        git.keep(&tree, &[&git.keep(&tree, &[&tip], "The new base")?, &head], "Update")?;
    let mark = Some((pending_ref(worktree), pending));
    let rescued = Switch { mark, ..Switch::new(&work.tree, &tree) }.run(&git.top)?;
    crash::point();
    finish_update(worktree)?;
    Ok(Updated { has_changed: true, conflicts, has_undone_commits, saved, rescued })
}

fn check_ready(git: &Git, worktree: &Worktree, work: &Work) -> Result<()> {
    if Head::current_branch(git) != Some(format!("refs/heads/{}", worktree.branch)) {
        let Worktree { path, branch, .. } = worktree;
        return Err(Error::failed(format!("{} is not on its branch {branch}", path.display()))
            .hint("nothing was changed; switch it back, or merge there by hand"));
    }
    branch::check_idle(git).map_err(|error| error.at(worktree.path.display()))?;
    markers::check(worktree, work).map_err(|setback| setback.into_error(None))
}

/// The work on top of `tip`, with markers in the files that conflict, and those files.
fn merge(
    git: &Git,
    worktree: &Worktree,
    work: &Work,
    tip: &str,
    onto: &Onto,
) -> Result<(String, Vec<String>)> {
    let mut base = worktree.base.clone();
    // Someone may have merged or rebased in the worktree by hand.
    if let Ok(shared) = git.call(["merge-base", &work.tip, tip]).text()
        && git.is_ancestor(&base, &shared)
    {
        base = shared;
    }
    // What has landed already would conflict with its own later edits.
    if let Some(landed) = git.commit_of(&landed_ref(worktree))
        && git.is_ancestor(&format!("{landed}^"), tip)
    {
        base = landed;
    }
    let base = git.keep(&git.tree_of(&base)?, &[], "base")?;
    // git labels a marker with the name that it was given, and takes `NAME-0-gHASH` for a commit.
    let side = |label: &str, tree: &str| -> Result<String> {
        Ok(format!("{label}-0-g{:.16}", git.keep(tree, &[&base], label)?))
    };
    let theirs = side(onto.branch.as_deref().unwrap_or("tip"), &git.tree_of(tip)?)?;
    git.merge_with_markers(&side(&worktree.branch, &work.tree)?, &theirs)
}

/// A ref that exists from when the files have been switched until the update is complete. Its
/// commit's first parent is based on the new base, and its second is the worktree's new HEAD.
fn pending_ref(worktree: &Worktree) -> String {
    format!("refs/pi-bg/{}/updating", name(worktree))
}

/// The worktree as it is now. A later job may have made it anew, from another commit, or it may
/// have been updated.
pub fn current(worktree: &Worktree) -> Worktree {
    let described = claim(worktree).and_then(|claim| files::read_json(&claim));
    let mut worktree = described.unwrap_or_else(|_| worktree.clone());
    finish_update(&mut worktree).or_log("finish an update");
    worktree
}

/// Does what is left of an update, if anything. It is safe to repeat.
fn finish_update(worktree: &mut Worktree) -> Result<()> {
    if !exists(worktree) {
        return Ok(());
    }
    let git = Git::at(&worktree.path);
    switch::settle(&git)?;
    let pending = pending_ref(worktree);
    let Some(base) = git.commit_of(&format!("{pending}^^")) else { return Ok(()) };
    inside(worktree)?.call(["reset", "--quiet", "--mixed", &format!("{pending}^2"), "--"]).run()?;
    crash::point();
    worktree.head = base.clone();
    worktree.base = base;
    describe(worktree);
    crash::point();
    let refs = format!("delete {}\ndelete {pending}\n", landed_ref(worktree));
    git.call(["update-ref", "--stdin"]).input(refs).run()
}
