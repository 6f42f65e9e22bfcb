//! A graph's git work: each node starts from its dependencies' combined work, and its own is
//! gathered in the graph's directory as soon as it is done.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::job::worktree::{Change, Isolation, Start};
use crate::job::{Record, Workspace};
use crate::sys::git::{Git, Merged};
use crate::text::listed;
use crate::worktree::{self, Snapshots};

pub struct Combiner {
    pub git: Git,
    /// Where the nodes' worktrees are made from, and their directory there.
    checkout: PathBuf,
    subdir: PathBuf,
    snapshots: Snapshots,
    /// Commits: the graph's files at its start, all that has been gathered, and each node's work.
    start: String,
    gathered: String,
    work: HashMap<String, String>,
}

impl Combiner {
    pub fn new(job: &Record) -> Result<Self> {
        let Workspace { cwd, worktree, .. } = &job.workspace;
        let git = Git::around(cwd)?;
        let mut left_out = worktree::relative(&git.top, &job.plan.kind.own_files());
        left_out.extend(worktree.iter().flat_map(|tree| tree.provided.clone()));
        let snapshots = Snapshots::new(&git, left_out)?;
        let head = git.commit_of("HEAD");
        let start =
            git.keep(&snapshots.take()?, head.as_deref().as_slice(), "The start of the graph")?;
        // The person's checkout, since that has the files which a worktree is provided with.
        let checkout = worktree.as_ref().map_or(&git.top, |tree| &tree.checkout).clone();
        let subdir = cwd.strip_prefix(&git.top).unwrap_or("".as_ref()).to_owned();
        Ok(Self {
            checkout,
            subdir,
            git,
            snapshots,
            gathered: start.clone(),
            start,
            work: HashMap::new(),
        })
    }

    pub fn isolation_for(&self, after: &[String]) -> Result<Isolation> {
        let mut dependencies = after.iter().filter_map(|name| self.work.get(name));
        let base =
            dependencies.try_fold(self.start.clone(), |base, work| self.merge(&base, work))?;
        let (checkout, subdir) = (self.checkout.clone(), self.subdir.clone());
        Ok(Isolation { checkout, subdir, from: Start::Base(base) })
    }

    /// Returns all the changes so far, if the node has added any.
    pub fn gather(&mut self, name: &str, node: &Record) -> Result<Option<Vec<Change>>> {
        let Some(tree) = &node.workspace.worktree else { return Ok(None) };
        let (mut commit, mut changes) = (tree.base.clone(), None);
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
            changes = Some(worktree::changes(&self.git, &self.start, &self.gathered)?);
        }
        self.work.insert(name.to_owned(), commit);
        Ok(changes)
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
