//! The commits of a landing. They are made in the person's name, and are on no branch yet.

use super::Setback;
use super::hooks::{CommitDraft, Hooks};
use crate::error::Result;
use crate::job::Worktree;
use crate::sys::git::{Git, GitCommand, Merged};

pub struct Committer<'a> {
    git: &'a Git,
    signs: bool,
    hooks: Option<Hooks<'a>>,
}

impl<'a> Committer<'a> {
    /// A committer that neither signs nor runs hooks.
    pub fn plain(git: &'a Git) -> Self {
        Self { git, signs: false, hooks: None }
    }

    /// A committer that signs and runs hooks as `git commit` would. `None` if there is neither to
    /// do.
    pub fn careful(git: &'a Git, worktree: &'a Worktree, run_hooks: bool) -> Result<Option<Self>> {
        // `commit-tree` does not read this setting itself.
        let setting = git.call(["config", "--type=bool", "commit.gpgSign"]).text();
        let signs = setting.is_ok_and(|on| on == "true");
        let hooks = if run_hooks { Hooks::find(worktree)? } else { None };
        Ok((signs || hooks.is_some()).then_some(Self { git, signs, hooks }))
    }

    /// A new commit on `parent`, or `parent` itself if it has that tree.
    pub fn commit(&self, parent: &str, tree: &str, message: &str) -> Result<String, Setback> {
        self.commit_with_hooks(&[parent], tree, message)
    }

    pub fn merge(&self, head: &str, tip: &str, message: &str) -> Result<String, Setback> {
        self.commit_with_hooks(&[head, tip], &clean(self.git.merge(head, tip)?)?, message)
    }

    /// As in git, a copy keeps its author and its message, and no hook runs for it.
    pub fn cherry_pick(&self, head: &str, range: &str) -> Result<String, Setback> {
        let git = self.git;
        let mut new = head.to_owned();
        for commit in git.call(["rev-list", "--reverse", "--first-parent", range]).text()?.lines() {
            let before = git.tree_of(&format!("{commit}^"))?;
            let onto = git.tree_of(&new)?;
            let tree = clean(git.replay(&before, &git.tree_of(commit)?, &onto)?)?;
            if tree == onto {
                continue;
            }
            let show = ["log", "-1", "--no-show-signature", "--format=%an%n%ae%n%aI%n%B", commit];
            let facts = git.call(show).text()?;
            let facts: Vec<_> = facts.splitn(4, '\n').collect();
            let mut copy = self.commit_tree(&tree, &[&new], facts.get(3).unwrap_or(&""));
            for (role, value) in ["NAME", "EMAIL", "DATE"].iter().zip(&facts) {
                copy = copy.env(&format!("GIT_AUTHOR_{role}"), value);
            }
            new = copy.text()?;
        }
        Ok(new)
    }

    fn commit_with_hooks(
        &self,
        parents: &[&str],
        tree: &str,
        message: &str,
    ) -> Result<String, Setback> {
        if self.git.tree_of(parents[0])? == tree {
            return Ok(parents[0].to_owned());
        }
        let mut draft = CommitDraft { tree: tree.to_owned(), message: message.to_owned() };
        if let Some(hooks) = &self.hooks {
            draft = hooks.run(parents, &draft)?;
        }
        Ok(self.commit_tree(&draft.tree, parents, &draft.message).text()?)
    }

    fn commit_tree(&self, tree: &str, parents: &[&str], message: &str) -> GitCommand {
        let call = self.git.commit_tree(tree, parents, &format!("{}\n", message.trim_end()));
        call.args(self.signs.then_some("-S"))
    }
}

pub fn clean(merged: Merged) -> Result<String, Setback> {
    match merged {
        Merged::Tree(tree) => Ok(tree),
        Merged::Conflicts(files) => Err(Setback::Conflict(files)),
    }
}
