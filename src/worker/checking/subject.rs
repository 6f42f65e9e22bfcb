//! What is to be checked, and where.

use std::path::PathBuf;

#[derive(Clone)]
pub struct Subject {
    pub tree: String,
    /// The commit that the work began on. Its tests are the original ones.
    pub base: String,
    pub place: Place,
}

#[derive(Clone, PartialEq)]
pub enum Place {
    /// The clean tree. The path is that of the worktree in which the work was done, if it is there.
    Clean(Option<PathBuf>),
    /// The job's own directory, which has these files.
    Here,
}

impl Subject {
    /// Another tree of the same work.
    pub fn with_tree(&self, tree: &str) -> Self {
        let place = match &self.place {
            Place::Here if tree != self.tree => Place::Clean(None),
            place => place.clone(),
        };
        Self { tree: tree.to_owned(), base: self.base.clone(), place }
    }

    /// The same subject in the clean tree, which is the only place where two trees can be measured
    /// in turns.
    pub fn in_clean_tree(&self) -> Self {
        match self.place {
            Place::Here => Self { place: Place::Clean(None), ..self.clone() },
            Place::Clean(_) => self.clone(),
        }
    }
}
