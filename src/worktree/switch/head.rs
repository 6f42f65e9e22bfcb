//! Moving a repository's HEAD and index along with its files.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, OrLog, Result};
use crate::sys::git::Git;
use crate::sys::{crash, files};

/// An editor's `git status` locks the index for a moment, so we try this often, 20 ms apart.
const LOCK_ATTEMPTS: u32 = 100;

#[derive(Clone, Serialize, Deserialize)]
pub struct Head {
    top: PathBuf,
    /// The branch that moves. Without one, HEAD ends up detached.
    branch: Option<String>,
    from: String,
    to: String,
    is_submodule: bool,
}

impl Head {
    pub fn on_branch(git: &Git, branch: Option<String>, from: &str, to: &str) -> Self {
        Self { branch, is_submodule: false, ..Self::detaching(git, from, to) }
    }

    /// As `git submodule update` does.
    pub fn detaching(git: &Git, from: &str, to: &str) -> Self {
        let top = git.top.clone();
        Self { top, branch: None, from: from.into(), to: to.into(), is_submodule: true }
    }

    /// The full name of the branch that is checked out.
    pub fn current_branch(git: &Git) -> Option<String> {
        git.call(["symbolic-ref", "--quiet", "HEAD"]).text().ok()
    }

    fn git(&self) -> Git {
        Git::at(&self.top)
    }

    fn reference(&self) -> &str {
        self.branch.as_deref().unwrap_or("HEAD")
    }

    fn is_at(&self, commit: &str) -> bool {
        let git = self.git();
        git.commit_of("HEAD").as_deref() == Some(commit)
            && (self.is_submodule || Self::current_branch(&git) == self.branch)
    }

    /// Keeps other git commands out, and checks that HEAD and the index can move. `journal` is the
    /// folder of the switch, by which the lock is known to be its own.
    pub fn begin(&self, journal: &Path) -> Result<()> {
        let index = self.lock_index(journal)?;
        if !self.is_at(&self.from) {
            return Err(Error::failed("HEAD has moved meanwhile").hint("try again"));
        }
        self.next_index(&index).map(|next| files::discard(&next))
    }

    pub fn move_ref(&self) -> Result<()> {
        let update = ["update-ref", "-m", "pi-bg: land", "--no-deref", self.reference()];
        // Our stdin is the switch's lock. Pass it to git, so that if we are killed, nobody
        // continues before git has ended.
        let lock = io::stdin().as_fd().try_clone_to_owned().cannot("pass on a lock")?;
        self.git().call(update).args([&self.to, &self.from]).reading(lock.into()).run()
    }

    pub fn has_moved(&self) -> bool {
        self.git().call(["merge-base", "--is-ancestor", &self.to, self.reference()]).run().is_ok()
    }

    /// Once the switch has been made. It is safe to repeat, however much later.
    pub fn finish(&self, journal: &Path) -> Result<()> {
        let git = self.git();
        if self.is_submodule && self.is_at(&self.from) {
            self.move_ref()?;
        }
        if !self.is_at(&self.to) {
            return self.unlock(journal);
        }
        let was_locked = is_ours(&self.lock_file()?, journal);
        let index = self.lock_index(journal)?;
        match self.next_index(&index) {
            Ok(next) => fs::rename(next, &index).cannot("write git's index")?,
            Err(error) if was_locked => return Err(error),
            // A person has removed our lock, and has staged something else for these files.
            Err(_) => {}
        }
        crash::point();
        self.unlock(journal)?;
        git.call(["update-ref", "ORIG_HEAD", &self.from]).run().or_log("set ORIG_HEAD");
        // Until the index is refreshed, commands such as `git diff-index` report the new files as
        // changed.
        let refresh = git.call(["update-index", "-q", "--ignore-submodules", "--refresh"]);
        refresh.allow_exit(1).run().or_log("refresh git's index");
        Ok(())
    }

    pub fn unlock(&self, journal: &Path) -> Result<()> {
        let lock = self.lock_file()?;
        if is_ours(&lock, journal) {
            fs::remove_file(&lock).cannot("unlock git's index")?;
        }
        Ok(())
    }

    fn lock_file(&self) -> Result<PathBuf> {
        Ok(self.git().git_path("index")?.with_extension("lock"))
    }

    /// Returns the path of the index.
    fn lock_index(&self, journal: &Path) -> Result<PathBuf> {
        let index = self.git().git_path("index")?;
        let lock = index.with_extension("lock");
        if is_ours(&lock, journal) {
            return Ok(index);
        }
        // Rename it into place, so that the lock never exists without the text that marks it as
        // ours.
        let mut draft = files::draft(&lock).cannot("lock git's index")?;
        draft.write_all(journal.as_os_str().as_bytes()).cannot("lock git's index")?;
        for _ in 0..LOCK_ATTEMPTS {
            match draft.persist_noclobber(&lock) {
                Ok(_) => return Ok(index),
                Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => draft = taken.file,
                Err(failure) => return Err(failure.error).cannot("lock git's index"),
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Err(Error::failed(format!("another git command holds {}", lock.display()))
            .hint("let it end, or remove that file if none is running; then try again"))
    }

    /// A copy of the index that goes with the new commit. What else is staged stays staged.
    fn next_index(&self, index: &Path) -> Result<PathBuf> {
        let next = index.with_extension("pi-bg");
        let copy = || {
            // Keep the index's time, which git uses to tell which entries may be stale.
            let written = index.metadata()?.modified()?;
            fs::copy(index, &next)?;
            File::options().write(true).open(&next)?.set_modified(written)
        };
        files::discard(&next);
        files::discard(&index.with_extension("pi-bg.lock"));
        files::optional(copy()).cannot("copy git's index")?;
        let merge = ["read-tree", "-m", "-i", "--no-recurse-submodules", &self.from, &self.to];
        let merged = self.git().with_index(&next).call(merge).run();
        merged.inspect_err(|_| files::discard(&next)).map(|()| next)
    }
}

fn is_ours(lock: &Path, journal: &Path) -> bool {
    fs::read(lock).is_ok_and(|text| text == journal.as_os_str().as_bytes())
}
