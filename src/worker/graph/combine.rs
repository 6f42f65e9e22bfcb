//! A graph's git work: each node starts from its dependencies' combined work, and its own is
//! gathered in the graph's directory as soon as it is done.

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::job::worktree::{Isolation, Start};
use crate::job::{Member, Record};
use crate::sys::git::{Git, Merged};
use crate::text::listed;
use crate::worker::Run;
use crate::worktree::{self, Snapshots};

pub struct Combiner<'a> {
    run: &'a Run,
    pub git: Git,
    snapshots: Snapshots,
    /// Commits: the graph's files at its start, all that has been gathered, and each node's work.
    start: String,
    gathered: String,
    work: HashMap<String, String>,
}

impl<'a> Combiner<'a> {
    pub fn new(run: &'a Run) -> Result<Self> {
        let git = Git::around(&run.cwd)?;
        let mut left_out = worktree::relative(&git.top, &run.plan.kind.own_files());
        left_out.extend(run.worktree().into_iter().flat_map(|tree| tree.provided));
        let snapshots = Snapshots::new(&git, left_out)?;
        let head = git.commit_of("HEAD");
        let start =
            git.keep(&snapshots.take()?, head.as_deref().as_slice(), "The start of the graph")?;
        Ok(Self { run, git, snapshots, gathered: start.clone(), start, work: HashMap::new() })
    }

    pub fn isolation_for(&self, member: &Member) -> Result<Isolation> {
        let mut dependencies = member.after.iter().filter_map(|name| self.work.get(name));
        let base =
            dependencies.try_fold(self.start.clone(), |base, work| self.merge(&base, work))?;
        // The person's checkout, since that has the files which a worktree is provided with.
        let checkout =
            self.run.worktree().as_ref().map_or(&self.git.top, |tree| &tree.checkout).clone();
        let subdir = self.run.cwd.strip_prefix(&self.git.top).unwrap_or("".as_ref()).to_owned();
        Ok(Isolation { checkout, subdir, from: Start::Base(base) })
    }

    pub fn gather(&mut self, name: &str, node: &Record) -> Result<()> {
        let Some(tree) = &node.workspace.worktree else { return Ok(()) };
        let mut commit = tree.base.clone();
        if !tree.removed {
            commit = self.git.keep(&worktree::work(tree)?.tree, &[&tree.base], name)?;
            let gathered = self.merge(&self.gathered, &commit)?;
            // Onto the files as they are now, which a person may have changed as well.
            let (from, to, now) = (
                self.git.tree_of(&self.gathered)?,
                self.git.tree_of(&gathered)?,
                self.snapshots.take()?,
            );
            self.snapshots.switch(&now, &clean(self.git.replay(&from, &to, &now)?)?)?;
            self.gathered = gathered;
            let changes = worktree::changes(&self.git, &self.start, &self.gathered)?;
            self.run.note(|progress| progress.changes = Some(changes));
        }
        self.work.insert(name.to_owned(), commit);
        Ok(())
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
