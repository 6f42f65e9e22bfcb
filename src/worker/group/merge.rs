//! The git work of a group that merges. Each member starts from the work of those before it, and its
//! own is merged into the group's directory as soon as it is done. The commits are in the group's
//! record, and a ref keeps them from git's garbage collection.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{combined, states};
use crate::control::prepare;
use crate::error::{Error, OrLog, Result};
use crate::job::group::MergeState;
use crate::job::worktree::{Change, Isolation, Start};
use crate::job::{
    Colour, Group, Member, MemberState, Outcome, Record, Status, Workspace, Worktree,
};
use crate::sys::blocking::{self, Offloaded};
use crate::sys::git::{Git, Merged};
use crate::sys::lock::Lock;
use crate::text::listed;
use crate::worker::{Run, isolation};
use crate::worktree::{self, Snapshots, transfer};

pub struct Merger {
    tree: Offloaded<GroupTree>,
    /// Where the members' worktrees are made from, since it has the files that they are provided with.
    checkout: PathBuf,
    _alone: Lock,
}

/// The group's own working tree.
struct GroupTree {
    git: Git,
    snapshots: Snapshots,
    commits: MergeState,
    /// The ref that holds `commits`.
    pin: String,
}

impl Merger {
    /// Returns `None` if a loop or another group is working in the tree.
    pub async fn open(run: &Run) -> Result<Option<Self>> {
        let job = run.record().clone();
        let is_fresh = job.progress.merged.is_none();
        let tree = blocking::run(move || GroupTree::open(&job)).await?;
        let Some(_alone) = isolation::claim_tree(run, &tree.git)? else { return Ok(None) };
        if is_fresh {
            // What an earlier run has merged is part of the files that this one starts from.
            for member in run.members.borrow_mut().iter_mut().filter(|it| it.ran_in.is_some()) {
                let is_merged =
                    run.store.job_of(member).is_none_or(|it| it.kept_worktree().is_none());
                if is_merged {
                    member.commit = Some(tree.commits.start.clone());
                }
            }
            states::note_in_record(run);
            run.update(|record| record.progress.merged = Some(tree.commits.clone()))?;
        }
        let checkout = run.worktree().map_or(tree.git.top.clone(), |own| own.checkout);
        Ok(Some(Self { tree: Offloaded::new(tree), checkout, _alone }))
    }

    pub async fn isolation_for(
        &self,
        run: &Run,
        group: &Group,
        member: &Member,
    ) -> Result<Isolation> {
        let commits = work_before(group, member, &run.members.borrow());
        let base = self.tree.with(move |tree| tree.base_with(&commits)).await?;
        let subdir = member.plan.dir.strip_prefix(&self.checkout).unwrap_or("".as_ref()).to_owned();
        Ok(Isolation { checkout: self.checkout.clone(), subdir, from: Start::Base(base) })
    }

    /// Merges a member's work if it has succeeded, and removes its worktree, so that only the
    /// group's is left to review. Each step is stored before the next, and is safe to repeat.
    pub async fn collect(&self, run: &Run, group: &Group, at: usize, job: &Record) {
        let state = states::get(run, at);
        if group.is_success(at, state.status)
            && state.commit.is_none()
            && let Some(theirs) = job.workspace.worktree.clone()
        {
            let name = state.label();
            match self.tree.with(move |tree| tree.take_in(&name, &theirs)).await {
                Ok(TakenIn { commit, commits, changes }) => {
                    run.note(|progress| {
                        progress.merged = Some(commits);
                        progress.changes = Some(changes);
                    });
                    states::set(run, at, |member| member.commit = Some(commit)).await;
                }
                Err(cause) => states::end(run, at, Outcome::failed(cause.to_string())).await,
            }
        }
        let Some(theirs) = job.kept_worktree() else { return };
        let is_merged = states::get(run, at).commit.is_some();
        let mut notes = Vec::from_iter(states::get(run, at).error);
        match self.set_aside(run, job).await {
            Some(gone) => {
                if let Some(saved) = gone.saved
                    && !is_merged
                {
                    notes.push(format!("its work is in {saved}"));
                }
                notes.extend(
                    gone.moved.map(|dir| format!("its ignored files are in {}", dir.display())),
                );
            }
            None => notes.push(format!("its work is in {}", theirs.path.display())),
        }
        if !notes.is_empty() {
            states::set(run, at, |member| member.error = Some(notes.join("; "))).await;
        }
    }

    /// Saves what is in a member's worktree, and removes it.
    pub async fn set_aside(&self, run: &Run, job: &Record) -> Option<worktree::Discarded> {
        job.kept_worktree()?;
        prepare::discard(&run.store, job, None).await.or_log("discard a member's worktree")
    }

    /// The outcome of a group whose members have succeeded, once its loops' checks have seen all of
    /// their work together.
    pub async fn check(&self, run: &Run, outcome: Outcome) -> Result<Outcome> {
        let merged = self.tree.with(|tree| tree.commits.clone()).await;
        let Some(verdict) = combined::verdict(run, &Git::at(&self.checkout), &merged).await? else {
            return Ok(outcome);
        };
        run.note(|progress| progress.verdict = Some(verdict.clone()));
        let why = verdict.why.unwrap_or_default();
        Ok(match verdict.colour {
            Colour::Green => outcome,
            Colour::Red => Outcome::failed(why),
            _ => Outcome::awaiting_review().because(why),
        })
    }

    /// Only a group that can still be recovered needs its commits.
    pub async fn close(self, outcome: &Outcome) {
        if outcome.status == Status::Done {
            let unpin = |tree: &mut GroupTree| tree.git.call(["update-ref", "-d", &tree.pin]).run();
            self.tree.with(unpin).await.or_log("remove a group's ref");
        }
    }
}

/// The commits of the members before this one. One that has not succeeded, or is still running,
/// passes on the work of those before it.
fn work_before(group: &Group, member: &Member, states: &[MemberState]) -> Vec<String> {
    let mut commits = Vec::new();
    let mut before: BTreeSet<_> = member.awaited().map(|name| group.position(name)).collect();
    // Members are ordered after all that they wait for, so none is visited twice.
    while let Some(at) = before.pop_last() {
        match &states[at].commit {
            Some(commit) if group.is_success(at, states[at].status) => commits.push(commit.clone()),
            _ => before.extend(group.member(at).awaited().map(|name| group.position(name))),
        }
    }
    commits
}

struct TakenIn {
    /// The member's work.
    commit: String,
    commits: MergeState,
    /// All that the group has changed so far.
    changes: Vec<Change>,
}

impl GroupTree {
    fn open(job: &Record) -> Result<Self> {
        let Workspace { cwd, worktree, .. } = &job.workspace;
        let git = Git::around(cwd)?;
        let mut left_out = worktree::relative(&git.top, &job.plan.kind.own_files());
        left_out.extend(worktree.iter().flat_map(|tree| tree.provided.clone()));
        let mut snapshots = Snapshots::new(&git, left_out)?;
        // The start commit is in every member's history, and so would be sent to other machines.
        if job.progress.merged.is_none()
            && job.plan.with_members().iter().any(|it| it.is_mirrored())
        {
            transfer::hold_back(&mut snapshots, &BTreeSet::new())?;
        }
        let commits = match &job.progress.merged {
            Some(commits) => commits.clone(),
            None => {
                let head = git.commit_of("HEAD");
                let start = git.keep(
                    &snapshots.take()?,
                    head.as_deref().as_slice(),
                    "The start of the graph",
                )?;
                MergeState { tip: start.clone(), start }
            }
        };
        let tree = Self { pin: format!("refs/pi-bg/{}/merged", job.name), git, snapshots, commits };
        tree.git.call(["update-ref", &tree.pin, &tree.commits.tip]).run()?;
        if job.progress.merged.is_some() {
            tree.restore_if_made_anew(job)?;
        }
        Ok(tree)
    }

    /// The person may have discarded the interrupted group's worktree, with the merged work in it.
    fn restore_if_made_anew(&self, job: &Record) -> Result<()> {
        let Some(own) = &job.workspace.worktree else { return Ok(()) };
        if self.snapshots.take()? == self.git.tree_of(&own.base)? {
            self.bring_in(&self.commits.start, &self.commits.tip)?;
        }
        Ok(())
    }

    fn base_with(&self, commits: &[String]) -> Result<String> {
        commits.iter().try_fold(self.commits.start.clone(), |base, work| self.merge(&base, work))
    }

    fn take_in(&mut self, name: &str, theirs: &Worktree) -> Result<TakenIn> {
        let mut commit = theirs.base.clone();
        // A worktree with no changes is removed at its job's end.
        if !theirs.removed || theirs.saved.is_some() {
            let files = match &theirs.saved {
                Some(saved) => self.git.tree_of(saved)?,
                None => worktree::work(theirs)?.tree,
            };
            commit = self.git.keep(&files, &[&theirs.base], name)?;
            let tip = self.merge(&self.commits.tip, &commit)?;
            self.bring_in(&self.commits.tip, &tip)?;
            self.git.call(["update-ref", &self.pin, &tip]).run()?;
            self.commits.tip = tip;
        }
        if worktree::exists(theirs) {
            transfer::pass_on_fetched(theirs, &self.git)?;
        }
        let changes = worktree::changes(&self.git, &self.commits.start, &self.commits.tip)?;
        Ok(TakenIn { commit, commits: self.commits.clone(), changes })
    }

    /// Makes the changes between two commits in the files as they are now, which a person may have
    /// edited as well. Changes that are there already are no conflict.
    fn bring_in(&self, from: &str, to: &str) -> Result<()> {
        let now = self.snapshots.take()?;
        let merged = self.git.replay(&self.git.tree_of(from)?, &self.git.tree_of(to)?, &now)?;
        self.snapshots.switch(&now, &clean(merged)?).map(drop)
    }

    fn merge(&self, ours: &str, theirs: &str) -> Result<String> {
        self.git.keep(&clean(self.git.merge(ours, theirs)?)?, &[ours, theirs], "Combined work")
    }
}

fn clean(merged: Merged) -> Result<String> {
    match merged {
        Merged::Tree(tree) => Ok(tree),
        Merged::Conflicts(files) => {
            Err(Error::failed(format!("it conflicts with other work in: {}", listed(&files))))
        }
    }
}
