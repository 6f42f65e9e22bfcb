//! Puts back what defines the checks: tests, the configuration of runners and linters, and the
//! checks' own scripts. The result is the work's program under the checks of the start. It is made
//! from git objects alone.

mod additions;
mod commands;
mod dependencies;
mod edits;
mod inline;
mod javascript;
mod outline;
mod paths;
mod recipes;
mod roles;
mod sections;
mod shell;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;

use std::path::PathBuf;

pub use dependencies::dependencies;
pub use edits::Sources;
use edits::{Edit, Edits, Original};
pub use roles::{may_hide_failures, shows_runner};
use tree::Tree;

use crate::error::Result;
use crate::sys::git::Git;

#[derive(Debug, Clone)]
pub struct PutBack {
    /// The resulting tree. It equals the work's tree if nothing had to be put back.
    pub tree: String,
    /// The files in which the work changed what defines the checks. New tests are not among them.
    pub edited: Vec<PathBuf>,
}

/// `start` and `work` are trees.
pub fn put_back(git: &Git, start: &str, work: &str, sources: &Sources) -> Result<PutBack> {
    let mut result = PutBack { tree: work.to_owned(), edited: Vec::new() };
    if start == work {
        return Ok(result);
    }
    let start = Tree::read(git, start)?;
    let work = Tree::read(git, work)?;
    let edits = Edits::new(&start, &work, sources)?.all()?;
    let changes = edits.iter().filter(|(_, edit)| matches!(edit, Edit::Change(_)));
    result.edited = changes.map(|(path, _)| path.to_path_buf()).collect();
    if result.edited.is_empty() {
        return Ok(result);
    }
    // Remove new tests too. They have already run, and may rely on a helper that is being put back.
    let mut entries = Vec::new();
    for (path, edit) in edits {
        let (Edit::Change(original) | Edit::Addition(original)) = edit else { continue };
        let entry = match original {
            Original::Whole => start.files.get(path).cloned(),
            Original::Merged(text) => Some(work.entry_for(path, text)?),
        };
        entries.push((path, entry));
    }
    result.tree = work.amended(entries)?;
    Ok(result)
}
