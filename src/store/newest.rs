//! Links from a slug to its newest job, so that finding it costs the same after 30,000 others.
//! They are only a short cut: where one is missing, the records have the answer.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::Store;
use crate::error::OrLog;
use crate::job::{Name, Record};
use crate::sys::files;

/// A set of jobs within which a slug means something.
#[derive(Clone, Copy)]
pub enum SlugScope<'a> {
    Parent(&'a str),
    Dir(&'a Path),
    Anyone,
}

impl SlugScope<'_> {
    pub fn holds(self, record: &Record) -> bool {
        match self {
            Self::Parent(parent) => record.parent.as_deref() == Some(parent),
            Self::Dir(dir) => record.workspace.cwd == dir || record.plan.dir == dir,
            Self::Anyone => true,
        }
    }
}

impl Store {
    fn link_path(&self, scope: SlugScope, slug: &str) -> Option<PathBuf> {
        let scope = match scope {
            SlugScope::Parent(parent) => format!("parent {parent}"),
            SlugScope::Dir(dir) => format!("dir {}", dir.display()),
            SlugScope::Anyone => return None,
        };
        Some(self.newest_dir().join(files::key(&format!("{slug} {scope}"))))
    }

    pub fn set_newest(&self, record: &Record) {
        let scopes = record.parent.as_deref().map(SlugScope::Parent).into_iter();
        let scopes = scopes.chain([SlugScope::Dir(&record.plan.dir)]);
        let names: Vec<_> = [&record.plan.slug].into_iter().chain(&record.plan.label).collect();
        for link in
            scopes.flat_map(|scope| names.iter().filter_map(move |n| self.link_path(scope, n)))
        {
            files::discard(&link);
            files::with_dir(&link, || symlink(format!("../{}.json", record.name), &link))
                .or_log("link to the newest job");
        }
    }

    /// By a slug or a label.
    pub fn newest(&self, scope: SlugScope, slug: &str) -> Option<Record> {
        let target = fs::read_link(self.link_path(scope, slug)?).ok()?;
        let record = self.read(&Name::parse(target.file_stem()?.to_str()?)?).ok()??;
        scope.holds(&record).then_some(record)
    }
}
