//! The working trees that other machines' jobs run in. Each is a small repository of its own, used by
//! one job at a time, and it keeps its ignored files for the next. They share one store of objects.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::lfs;
use super::paths::move_in;
use super::repository::{Project, Repository, Setup, Stock, keep_config};
use super::shipment::{self, STORED, Shipment};
use crate::error::{Context, Error, Result};
use crate::sys::files;
use crate::sys::git::Git;
use crate::sys::lock::Lock;
use crate::worktree::snapshot::{self, Snapshots, edits};

/// How many objects of earlier snapshots a sender is told about. Older snapshots seldom resemble
/// the next one.
const MAX_EARLIER_TIPS: usize = 16;

/// In a tree, the set-up that is still to succeed there, and the one that has.
const SETUP_DUE: &str = ".git/pi-bg-setup-due";
const SETUP_DONE: &str = ".git/pi-bg-setup-done";

/// Those of one project.
pub struct RemoteTrees(PathBuf);

/// What a tree has been given beside its own files.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    /// The tree of the index that it was sent with.
    staged: Option<String>,
    inner: Vec<Inner>,
    uses_lfs: bool,
    /// The files that git does not hold. They go when the tree is released.
    pub extras: Vec<PathBuf>,
}

/// A repository inside the project, as it was sent.
#[derive(Clone, Serialize, Deserialize)]
struct Inner {
    path: PathBuf,
    is_submodule: bool,
    head: Option<String>,
    staged: String,
    tree: String,
}

fn all() -> PathBuf {
    files::cache_dir().join("trees")
}

fn all_of(origin: &str) -> PathBuf {
    all().join(&files::key(origin)[..8])
}

/// For a job that takes no project along, and names no directory.
pub fn fresh_folder(origin: &str, job: &str) -> PathBuf {
    all_of(origin).join("folders").join(job)
}

impl RemoteTrees {
    pub fn of(origin: &str, project: &Project) -> Self {
        Self(files::resolve(&all_of(origin)).join(project.name.replace(['/', '.'], "-")))
    }

    fn store(&self) -> PathBuf {
        self.0.join("store")
    }

    /// A commit stands for less history in a shallow clone, so each depth has its own list.
    fn tips_file(&self, repository: &Repository) -> PathBuf {
        let key = files::key(&format!("{}\0{}", repository.path.display(), repository.shallow));
        self.store().join(format!("tips-{key}"))
    }

    fn tips(&self, repository: &Repository) -> Vec<String> {
        let lines = fs::read_to_string(self.tips_file(repository)).unwrap_or_default();
        lines.lines().map(String::from).collect()
    }

    /// Refuses a project that this machine could not lay out.
    pub fn stock(&self, project: &Project) -> Result<Stock> {
        if project.repositories.iter().any(|it| !it.lfs.is_empty())
            && which::which("git-lfs").is_err()
        {
            return Err(Error::refused("the project uses Git LFS, and git-lfs is missing")
                .hint("install git-lfs there"));
        }
        let mut lacking = project.stored.clone();
        lacking.retain(|path| !self.store().join(path).exists());
        Ok(Stock { tips: project.repositories.iter().map(|it| self.tips(it)).collect(), lacking })
    }

    /// The tree that this directory is in.
    pub fn around(&self, dir: &Path) -> Option<PathBuf> {
        dir.ancestors().find(|top| top.parent() == Some(&self.0)).map(Path::to_owned)
    }

    /// Lays the project out in a tree that is then this owner's: the `preferred` one if that is free,
    /// and otherwise the first that is. `arrived` is the folder with its shipment.
    pub fn take(
        &self,
        owner: &str,
        project: &Project,
        arrived: &Path,
        preferred: Option<PathBuf>,
    ) -> Result<(PathBuf, Contents)> {
        let alone = Lock::wait_for(&self.0.join("lock")).cannot("lock the cache")?;
        self.add_to_store(project, arrived)?;
        let numbered = (1..).map(|number: u32| self.0.join(number.to_string()));
        let is_free = |top: &PathBuf| other_holder(top, owner).is_none();
        let top = preferred.into_iter().chain(numbered).find(is_free).expect("some tree is free");
        files::replace(&claim(&top), owner.as_bytes()).cannot("write to the cache")?;
        files::create_dir(&top).cannot("write to the cache")?;
        drop(alone);

        let lay_out = |repository: &Repository| repository.lay_out(&top, &self.store());
        let laid_out = project.repositories.iter().try_for_each(lay_out);
        laid_out
            .and_then(|()| note_setup(&top, project.setup.as_ref()).cannot("write to the cache"))
            .inspect_err(|_| release(&top, owner))?;
        let inner = project.repositories[1..].iter().cloned();
        let inner = inner.map(|Repository { path, is_submodule, head, staged, tree, .. }| Inner {
            path,
            is_submodule,
            head,
            staged,
            tree,
        });
        let uses_lfs = !project.repositories[0].lfs.is_empty();
        Ok((
            top,
            Contents {
                staged: Some(project.repositories[0].staged.clone()),
                inner: inner.collect(),
                uses_lfs,
                extras: Vec::new(),
            },
        ))
    }

    fn add_to_store(&self, project: &Project, arrived: &Path) -> Result<()> {
        let own = &project.repositories[0];
        if !self.tips_file(own).exists() {
            let init = ["init", "--quiet", "--bare", "--template=", own.object_format(), "store"];
            Git::at(&self.0).call(init).run()?;
        }
        move_in(&arrived.join(STORED), &self.store())?;
        shipment::unpack(&Git::at(self.store()), arrived)?;
        for repository in &project.repositories {
            let mut tips = repository.tips();
            let current: HashSet<_> = tips.iter().cloned().collect();
            let earlier = self.tips(repository).into_iter().filter(|it| !current.contains(it));
            tips.extend(earlier.take(MAX_EARLIER_TIPS));
            files::replace(&self.tips_file(repository), tips.join("\n").as_bytes())
                .cannot("write to the cache")?;
        }
        Ok(())
    }
}

fn claim(top: &Path) -> PathBuf {
    top.with_extension("job")
}

/// Who has the tree, unless it is free for this owner.
pub fn other_holder(top: &Path, owner: &str) -> Option<String> {
    fs::read_to_string(claim(top)).ok().filter(|holder| holder != owner && top.exists())
}

pub fn release(top: &Path, owner: &str) {
    if fs::read_to_string(claim(top)).is_ok_and(|holder| holder == owner) {
        files::discard(&claim(top));
    }
}

fn note_setup(top: &Path, setup: Option<&Setup>) -> std::io::Result<()> {
    files::discard(&top.join(SETUP_DUE));
    let Some(setup) = setup else { return Ok(()) };
    let json = serde_json::to_vec(setup)?;
    if fs::read(top.join(SETUP_DONE)).is_ok_and(|done| done == json) {
        return Ok(());
    }
    files::discard(&top.join(SETUP_DONE));
    files::replace(&top.join(SETUP_DUE), &json)
}

/// If the directory is in one of these trees, and that awaits its set-up: its top, and the script.
pub fn due_setup(dir: &Path) -> Option<(PathBuf, String)> {
    let all = all().canonicalize().ok()?;
    let mut ours = dir.ancestors().take_while(|top| top.starts_with(&all));
    let top = ours.find(|top| top.join(SETUP_DUE).exists())?;
    let setup: Setup = files::read_json(&top.join(SETUP_DUE)).ok()?;
    Some((top.to_owned(), setup.script))
}

pub fn finish_setup(top: &Path) -> Result<()> {
    keep_config(top)?;
    fs::rename(top.join(SETUP_DUE), top.join(SETUP_DONE)).cannot("write to the cache")
}

impl Contents {
    /// Takes a snapshot of a repository that was sent with these two trees.
    fn snapshot(&self, git: &Git, staged: &str, sent: &str) -> Result<(Snapshots, String)> {
        let snapshots = Snapshots::new(git, crate::worktree::relative(&git.top, &self.extras))?;
        snapshots.keep_added(staged, sent)?;
        let tree = snapshots.take()?;
        Ok((snapshots, tree))
    }

    /// The tree of the files now, if that is not the one that was `sent`. It adds what is new in it.
    pub fn changes(&self, top: &Path, sent: &str, into: &mut Shipment) -> Result<Option<String>> {
        let git = Git::at(top);
        let (snapshots, tree) =
            self.snapshot(&git, self.staged.as_deref().unwrap_or(sent), sent)?;
        if tree == sent {
            return Ok(None);
        }
        into.add_pack(&git, std::slice::from_ref(&tree), &[sent.into()], false)?;
        if self.uses_lfs {
            let edited: HashSet<_> =
                edits(&git, sent, &tree)?.into_iter().map(|it| it.path).collect();
            let storage = lfs::storage(&git)?;
            for pointer in lfs::pointers(&snapshots.git)? {
                let file = storage.join(pointer.below_storage());
                if edited.contains(&pointer.path) && file.is_file() {
                    into.add_stored(&pointer.stored(), file);
                }
            }
        }
        Ok(Some(tree))
    }

    /// Removes from the fetched files the changed extras that git does not ignore, since in a
    /// worktree they would count as work and be committed. Returns an error that explains this.
    pub fn take_secret(&self, top: &Path, fetched: &mut Vec<PathBuf>) -> Option<Error> {
        let is_ignored =
            |file: &Path| Git::at(top).call(["check-ignore", "-q"]).args([file]).run().is_ok();
        let secrets =
            fetched.extract_if(.., |file| self.extras.contains(file) && !is_ignored(file));
        let first = Vec::from_iter(secrets).into_iter().next()?;
        let name = first.strip_prefix(top).unwrap_or(&first).display();
        Some(Error::failed(format!(
            "the job has changed {name}, which may be secret and is not ignored"
        )))
    }

    /// The files that have been written in submodules, which come back as fetched ones do. It fails if
    /// a repository inside the tree has work that cannot come back.
    pub fn written_inside(&self, top: &Path) -> Result<Vec<PathBuf>> {
        let stays = |path: &Path, what: &str| {
            Err(Error::failed(format!("{} is a repository of its own{what}", path.display())))
        };
        for path in snapshot::untracked(&Git::at(top))? {
            if snapshot::is_repository(&path) && self.inner.iter().all(|sent| sent.path != path) {
                return stays(&path, "");
            }
        }
        let mut written = Vec::new();
        for sent in &self.inner {
            let git = Git::at(top.join(&sent.path));
            if !git.top.join(".git").exists() {
                continue;
            }
            if git.commit_of("HEAD") != sent.head {
                return stays(&sent.path, ", and its HEAD has moved");
            }
            let (_, tree) = self.snapshot(&git, &sent.staged, &sent.tree)?;
            for edit in edits(&git, &sent.tree, &tree)? {
                let file = git.top.join(&edit.path);
                if !sent.is_submodule || !file.is_file() || file.is_symlink() {
                    return stays(
                        &sent.path,
                        &format!(", and {} has changed", edit.path.display()),
                    );
                }
                written.push(file);
            }
        }
        Ok(written)
    }
}
