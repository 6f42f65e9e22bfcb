//! Links from a slug to its newest job, so that finding it costs the same after 30,000 others.
//! They are only a short cut: where one is missing, the records have the answer.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::Store;
use crate::job::{Name, Record};
use crate::sys::files;

/// A set of jobs within which a slug means something.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Parent(&'a str),
    Dir(&'a Path),
    Anyone,
}

impl Scope<'_> {
    pub fn holds(self, record: &Record) -> bool {
        match self {
            Self::Parent(parent) => record.parent.as_deref() == Some(parent),
            Self::Dir(dir) => record.workspace.cwd == dir || record.plan.dir == dir,
            Self::Anyone => true,
        }
    }
}

impl Store {
    fn link_path(&self, scope: Scope, slug: &str) -> Option<PathBuf> {
        let scope = match scope {
            Scope::Parent(parent) => format!("parent {parent}"),
            Scope::Dir(dir) => format!("dir {}", dir.display()),
            Scope::Anyone => return None,
        };
        Some(self.newest_dir().join(files::key(&format!("{slug} {scope}"))))
    }

    pub fn set_newest(&self, record: &Record) {
        let scopes = record.parent.as_deref().map(Scope::Parent).into_iter();
        let scopes = scopes.chain([Scope::Dir(&record.plan.dir)]);
        for link in scopes.filter_map(|scope| self.link_path(scope, &record.plan.slug)) {
            fs::remove_file(&link).ok();
            files::with_dir(&link, || symlink(format!("../{}.json", record.name), &link)).ok();
        }
    }

    pub fn newest(&self, scope: Scope, slug: &str) -> Option<Record> {
        let target = fs::read_link(self.link_path(scope, slug)?).ok()?;
        let record = self.read(&Name::parse(target.file_stem()?.to_str()?)?).ok()??;
        scope.holds(&record).then_some(record)
    }
}
