//! The clean tree in which a repository's checks run. It gets the files of one git tree at a time,
//! and is kept between runs, so that what the checks build there stays warm.
//!
//! It shares the repository as a linked worktree does, but keeps its own part of `.git` inside
//! itself. So git lists it nowhere, and deleting the folder is all that it takes to remove it.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::checkout::{NO_HOOKS, add_submodules, make_as_private, share_filter_data};
use super::create::{exclude_folder, folder};
use super::provide::{Wanted, provide};
use super::snapshot::{status, untracked};
use crate::error::{Context, Result};
use crate::job::worktree::Runtime;
use crate::settings::Settings;
use crate::sys::git::Git;
use crate::sys::lock::Lock;
use crate::sys::{self, files};

const LOCK: &str = ".git/pi-bg-lock";
const STATE: &str = ".git/pi-bg-state.json";

/// A folder with one of these is kept up to date by its own tool, whatever sources go.
const SELF_CLEANING: [&str; 4] = ["CACHEDIR.TAG", "CMakeCache.txt", "build.ninja", "pyvenv.cfg"];

pub struct CheckTree {
    pub git: Git,
    checkout: Git,
    state: State,
    _alone: Lock,
}

/// What the tree is to hold.
pub struct Contents {
    pub tree: String,
    /// Its HEAD. As in a job's worktree, the work is uncommitted.
    pub base: String,
    /// A digest of the dependencies that `tree` declares.
    pub dependencies: String,
    /// The worktree that has them installed, if the work has changed them.
    pub installed_in: Option<PathBuf>,
    /// A digest of the work's changes to sources that need compiling, if it has any.
    pub compiled_sources: Option<String>,
}

/// What it has been given beside git's files.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    /// Digests of all that this was made from: the checkout, and a worktree's packages.
    made_from: String,
    packages: Option<String>,
    provided: Vec<PathBuf>,
    runtime: Runtime,
    /// The checkout's builds that were left out, since the work has changed their sources.
    outdated: Vec<PathBuf>,
    is_set_up: bool,
    /// The git tree that it last had.
    tree: Option<String>,
    /// The digest of the checkout's packages, when it was filled.
    checkout_packages: String,
}

impl CheckTree {
    pub(super) fn is_at(top: &Path) -> bool {
        top.join(LOCK).exists()
    }

    /// The first of the repository's check trees that is free.
    pub fn open(checkout: &Git, settings: &Settings) -> Result<Self> {
        for number in 1.. {
            let top = place(checkout, settings, &number.to_string())?;
            if let Some(tree) = Self::open_at(checkout, top, Lock::try_acquire)? {
                return Ok(tree);
            }
        }
        unreachable!("some tree is free")
    }

    /// Saves the packages that green work has installed. Once it has landed, later work declares
    /// them too, and the person's checkout does not have them yet. Returns where they are.
    pub fn keep_packages(
        checkout: &Git,
        contents: &Contents,
        settings: &Settings,
    ) -> Result<PathBuf> {
        let top = place(checkout, settings, &contents.dependencies)?;
        Self::wait_for(checkout, top.clone())?.fill(contents, settings).map(|()| top)
    }

    /// The tree that has kept these dependencies, unless the person has installed any since.
    pub fn with_packages(
        checkout: &Git,
        dependencies: &str,
        settings: &Settings,
    ) -> Result<Option<Self>> {
        let top = place(checkout, settings, dependencies)?;
        if !top.join(STATE).exists() {
            return Ok(None);
        }
        let kept = Self::wait_for(checkout, top)?;
        let is_current = !kept.state.made_from.is_empty()
            && kept.state.checkout_packages
                == packages_of(checkout, settings)?.fingerprint(&checkout.top)?;
        Ok(is_current.then_some(kept))
    }

    /// Replaces the packages of another tree with its own. Returns their paths.
    pub fn give_packages(&self, to: &Path, settings: &Settings) -> Result<Vec<PathBuf>> {
        let packages = packages_of(&self.git, settings)?;
        remove(to, &packages.paths())?;
        provide(&self.git, &packages, to).map(|(paths, _)| paths)
    }

    fn wait_for(checkout: &Git, top: PathBuf) -> Result<Self> {
        let tree = Self::open_at(checkout, top, |lock| Lock::wait_for(lock).map(Some))?;
        Ok(tree.expect("it has waited for the lock"))
    }

    fn open_at(
        checkout: &Git,
        top: PathBuf,
        lock: fn(&Path) -> io::Result<Option<Lock>>,
    ) -> Result<Option<Self>> {
        exclude_folder(checkout, &top)?;
        let lock = make_as_private(&checkout.top, &top).and_then(|()| lock(&top.join(LOCK)));
        let Some(_alone) = lock.cannot(format!("create {}", top.display()))? else {
            return Ok(None);
        };
        let state = files::read_json(&top.join(STATE)).unwrap_or_default();
        let tree = Self { git: Git::at(top), checkout: checkout.clone(), state, _alone };
        tree.link(&checkout.common_dir()?).map(|()| Some(tree))
    }

    fn link(&self, common: &Path) -> Result<()> {
        let ours = self.git.top.join(".git");
        let theirs = self.checkout.git_dir()?;
        let link = || {
            files::replace(&ours.join("commondir"), common.as_os_str().as_encoded_bytes())?;
            files::replace(&ours.join("gitdir"), ours.as_os_str().as_encoded_bytes())?;
            // A sparse checkout's settings, which `git worktree add` copies too.
            for file in ["config.worktree", "info/sparse-checkout"] {
                match files::optional(fs::read(theirs.join(file)))? {
                    Some(bytes) => files::replace(&ours.join(file), &bytes)?,
                    None => files::discard(&ours.join(file)),
                }
            }
            // We hold the tree's lock, so these were left by a process that was killed.
            for file in ["index.lock", "HEAD.lock", "ORIG_HEAD.lock"] {
                files::discard(&ours.join(file));
            }
            // Touch the file, since `expire` uses its time to tell that the tree is in use.
            fs::write(self.git.top.join(LOCK), "\n")
        };
        link().cannot("prepare the tree for the checks")?;
        let own_settings = ours.join("config.worktree");
        if own_settings.exists() {
            let unset = self.checkout.call(["config", "--file"]).args([own_settings]);
            unset.args(["--unset", "core.worktree"]).allow_exit(5).run()?;
        }
        Ok(())
    }

    pub fn fill(&mut self, contents: &Contents, settings: &Settings) -> Result<()> {
        let mut wanted = Wanted::among(&self.checkout, &status(&self.checkout)?, settings)?;
        let outdated =
            if contents.compiled_sources.is_some() { wanted.take_builds() } else { Vec::new() };
        let made_from = files::key(&format!(
            "{:?}",
            (
                wanted.fingerprint(&self.checkout.top)?,
                &contents.dependencies,
                contents.compiled_sources.iter().find(|_| !outdated.is_empty()),
                &settings.worktree_setup,
                sys::env("PATH"),
            )
        ));
        let mut installed = None;
        let mut packages = None;
        if let Some(work) = contents.installed_in.as_ref().map(Git::at) {
            let own = packages_of(&work, settings)?;
            packages = Some(own.fingerprint(&work.top)?);
            installed = Some((work, own));
        }
        let is_current = self.state.made_from == made_from
            && packages == self.state.packages
            && self.state.provided.iter().all(|path| self.git.top.join(path).exists());
        if is_current {
            return self.check_out(contents);
        }

        self.state.made_from.clear();
        self.save()?;
        let old = std::mem::take(&mut self.state);
        self.state.tree = old.tree;
        remove(&self.git.top, old.provided.iter().chain(&old.outdated).chain(&outdated))?;
        remove(&self.git.top, &wanted.paths())?;
        self.check_out(contents)?;
        let (mut provided, runtime) = provide(&self.checkout, &wanted, &self.git.top)?;
        if let Some((work, own)) = installed {
            remove(&self.git.top, &own.paths())?;
            provided.extend(provide(&work, &own, &self.git.top)?.0);
        }
        let checkout_packages = wanted.only_packages().fingerprint(&self.checkout.top)?;
        let tree = self.state.tree.take();
        self.state = State {
            made_from,
            packages,
            provided,
            runtime,
            outdated,
            is_set_up: false,
            tree,
            checkout_packages,
        };
        self.save()
    }

    /// Leaves the tree's files, those that were provided, and those that git ignores.
    pub fn check_out(&mut self, Contents { tree, base, .. }: &Contents) -> Result<()> {
        let git = &self.git.clone();
        files::replace(&git.top.join(".git/HEAD"), format!("{base}\n").as_bytes())
            .cannot("prepare the tree for the checks")?;
        share_filter_data(&self.checkout, git)?;
        let read_tree = ["read-tree", "--reset", "-u", "--no-recurse-submodules", tree];
        git.call(NO_HOOKS).args(["-c", "checkout.workers=0"]).args(read_tree).run()?;
        add_submodules(&self.checkout, git)?;
        let mut strays = untracked(git)?;
        strays.retain(|path| !self.state.provided.iter().any(|own| path.starts_with(own)));
        remove(&self.git.top, &strays)?;
        if self.state.tree.as_ref() != Some(tree) {
            self.remove_orphaned_builds(tree)?;
            self.state.tree = Some(tree.clone());
            self.save()?;
        }
        git.call(NO_HOOKS).args(["reset", "--quiet", "--mixed", "--intent-to-add"]).run()
    }

    /// Most builds keep the output of a source file that has been deleted, and the checks would use
    /// it.
    fn remove_orphaned_builds(&mut self, tree: &str) -> Result<()> {
        let git = &self.git;
        let gone = |last: &String| {
            git.call(["diff-tree", "-r", "--diff-filter=D", last, tree]).text().ok()
        };
        if self.state.tree.as_ref().and_then(gone).is_some_and(|gone| gone.is_empty()) {
            return Ok(());
        }
        let is_spared = |path: &PathBuf| {
            let is_provided = |own: &PathBuf| path.starts_with(own) || own.starts_with(path);
            let is_self_cleaning = |dir: &Path| {
                dir.ends_with("node_modules")
                    || SELF_CLEANING.iter().any(|sign| git.top.join(dir).join(sign).exists())
            };
            self.state.provided.iter().any(is_provided)
                || path.ancestors().filter(|dir| *dir != Path::new("")).any(is_self_cleaning)
        };
        let mut builds = status(git)?.ignored;
        builds.retain(|path| !is_spared(path));
        if !builds.is_empty() {
            // The set-up may have made some of them.
            self.state.is_set_up = false;
            self.save()?;
        }
        remove(&self.git.top, &builds)
    }

    pub fn runtime(&self) -> &Runtime {
        &self.state.runtime
    }

    /// A digest of the packages that it has from a worktree, if any.
    pub fn packages(&self) -> Option<&str> {
        self.state.packages.as_deref()
    }

    pub fn awaits_setup(&self) -> bool {
        !self.state.is_set_up
    }

    pub fn mark_set_up(&mut self) -> Result<()> {
        self.state.is_set_up = true;
        self.save()
    }

    /// The outdated builds that nothing has made again.
    pub fn unbuilt(&self) -> Vec<&PathBuf> {
        self.state.outdated.iter().filter(|path| !self.git.top.join(path).exists()).collect()
    }

    fn save(&self) -> Result<()> {
        let json = serde_json::to_vec(&self.state).cannot("describe the tree for the checks")?;
        files::replace(&self.git.top.join(STATE), &json).cannot("describe the tree for the checks")
    }

    /// Removes the check tree at `top` if it has not been used for this long. True if it is gone.
    pub fn expire(top: &Path, age: Duration) -> bool {
        let Ok(used) = top.join(LOCK).metadata().and_then(|lock| lock.modified()) else {
            return true;
        };
        if used.elapsed().unwrap_or_default() < age {
            return false;
        }
        let Ok(Some(_alone)) = Lock::try_acquire(&top.join(LOCK)) else { return false };
        // Renamed first, so that nobody can open it while it is half gone.
        let doomed = top.with_extension(format!("gone-{}", std::process::id()));
        fs::rename(top, &doomed).and_then(|()| fs::remove_dir_all(doomed)).is_ok()
    }
}

fn place(checkout: &Git, settings: &Settings, label: &str) -> Result<PathBuf> {
    let key = files::key(&checkout.common_dir()?.to_string_lossy());
    Ok(files::resolve(&folder(checkout, settings)?).join(format!(".checks-{key:.8}-{label:.12}")))
}

fn packages_of(git: &Git, settings: &Settings) -> Result<Wanted> {
    Ok(Wanted::among(git, &status(git)?, settings)?.only_packages())
}

/// Removes the paths, and the folders that this leaves empty. It follows no link on the way, since
/// that could lead to the checkout's files.
fn remove<'a>(top: &Path, paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    for path in paths {
        let whole: PathBuf = top.join(path).components().collect();
        let above = || whole.ancestors().skip(1).take_while(|dir| *dir != top);
        if above().any(Path::is_symlink) {
            continue;
        }
        let removed = match whole.symlink_metadata() {
            Ok(file) if file.is_dir() => fs::remove_dir_all(&whole),
            Ok(_) => fs::remove_file(&whole),
            Err(_) => continue,
        };
        removed.cannot(format!("remove {}", whole.display()))?;
        above().take_while(|dir| fs::remove_dir(dir).is_ok()).count();
    }
    Ok(())
}
