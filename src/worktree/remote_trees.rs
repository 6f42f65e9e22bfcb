//! The working trees that other machines' jobs run in. Each is a small repository of its own, used by
//! one job at a time, and it keeps its ignored files for the next. They share one store of objects.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::{Snapshots, transfer};
use crate::error::{Context, Error, Result};
use crate::job::machine::Code;
use crate::sys::files;
use crate::sys::git::Git;
use crate::sys::lock::Lock;

/// How many snapshots a sender is told of. The next is seldom like an older one.
const MAX_KNOWN: usize = 8;

pub struct RemoteTrees(PathBuf);

impl RemoteTrees {
    pub fn of(origin: &str, repository: &str) -> Self {
        Self(Self::all_of(origin).join(repository.replace(['/', '.'], "-")))
    }

    fn all_of(origin: &str) -> PathBuf {
        files::cache_dir().join("trees").join(&files::key(origin)[..8])
    }

    /// The newest snapshots of each of this origin's repositories.
    pub fn known(origin: &str) -> Vec<String> {
        let all = Self::all_of(origin);
        files::names_in(&all)
            .unwrap_or_default()
            .iter()
            .flat_map(|name| Self(all.join(name)).own_known())
            .collect()
    }

    fn own_known(&self) -> Vec<String> {
        fs::read_to_string(self.0.join("store/known"))
            .unwrap_or_default()
            .lines()
            .map(String::from)
            .collect()
    }

    /// Gives the first free tree to this owner, or the one that it has already, with these files.
    pub fn take(
        &self,
        owner: &str,
        Code { tree, excludes, .. }: &Code,
        pack: File,
    ) -> Result<PathBuf> {
        let format =
            if tree.len() > 40 { "--object-format=sha256" } else { "--object-format=sha1" };
        let store = Git::at(self.0.join("store"));
        let alone = Lock::wait_for(&self.0.join("lock")).cannot("lock the cache")?;
        if !store.top.join("known").exists() {
            Git::at(&self.0)
                .call(["init", "--quiet", "--bare", "--template=", format, "store"])
                .run()?;
        }
        transfer::unpack(&store, pack)?;
        let older = self.own_known().into_iter().filter(|other| other != tree);
        let known: Vec<_> = [tree.to_owned()].into_iter().chain(older).take(MAX_KNOWN).collect();
        files::replace(&store.top.join("known"), known.join("\n").as_bytes())
            .cannot("write to the cache")?;
        let is_free = |top: &PathBuf| {
            fs::read_to_string(claim(top))
                .ok()
                .is_none_or(|holder| holder == owner || !top.exists())
        };
        let top = (1..)
            .map(|number: u32| self.0.join(number.to_string()))
            .find(is_free)
            .expect("some tree is free");
        files::replace(&claim(&top), owner.as_bytes()).cannot("write to the cache")?;
        files::create_dir(&top).cannot("write to the cache")?;
        drop(alone);

        let (git, alternates) = (Git::at(&top), top.join(".git/objects/info/alternates"));
        if !alternates.exists() {
            Git::at(&self.0).call(["init", "--quiet", "--template=", format]).args([&top]).run()?;
            files::replace(&alternates, b"../../../store/objects\n")
                .cannot("write to the cache")?;
        }
        files::replace(&top.join(".git/info/exclude"), excludes.as_bytes())
            .cannot("write to the cache")?;
        // A git that was killed there has left it.
        files::discard(&top.join(".git/index.lock"));
        git.call(["-c", "core.autocrlf=false", "read-tree", "--reset", "-u", tree]).run()?;
        git.call(["clean", "-ffdq"]).run()?;
        let commit = git.keep(tree, &[], "Snapshot")?;
        git.call(["-c", "core.logAllRefUpdates=false", "update-ref", "HEAD", &commit]).run()?;
        top.canonicalize().cannot("find the tree")
    }
}

fn claim(top: &Path) -> PathBuf {
    top.with_extension("job")
}

/// The tree of its files now, and a pack of what is new since `sent`, if anything is.
pub fn result(top: &Path, sent: &str) -> Result<Option<(String, File)>> {
    let git = Git::at(top);
    match Snapshots::new(&git, Vec::new())?.take()? {
        tree if tree == sent => Ok(None),
        tree => transfer::pack(&git, &tree, &[sent.into()]).map(|pack| Some((tree, pack))),
    }
}

/// Fails if the tree has work that `result` cannot carry.
pub fn check_whole(top: &Path) -> Result<()> {
    match &transfer::nested(&Git::at(top))?[..] {
        [] => Ok(()),
        [first, ..] => {
            Err(Error::failed(format!("{} is a repository of its own", first.display())))
        }
    }
}

pub fn release(top: &Path, owner: &str) {
    if fs::read_to_string(claim(top)).is_ok_and(|holder| holder == owner) {
        files::discard(&claim(top));
    }
}
