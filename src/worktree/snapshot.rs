//! A working tree's files as git trees, and back. It all goes through a private index, so the
//! person's own, and their branches, are never touched.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::error::{Context, Error, Result};
use crate::sys::files;
use crate::sys::git::{Git, GitCommand};
use crate::text::listed;

pub struct Snapshots {
    git: Git,
    dir: TempDir,
    /// Untracked files and folders that no snapshot takes in.
    pub left_out: Vec<PathBuf>,
}

/// How one file differs between two trees.
pub struct Edit {
    pub status: char,
    pub path: PathBuf,
    /// Its mode and object in the first.
    old: String,
}

pub fn edits(git: &Git, from: &str, to: &str) -> Result<Vec<Edit>> {
    let fields = git.call(["diff-tree", "-r", "-z", "--no-renames", from, to]).paths()?;
    let edit = |pair: &[PathBuf]| {
        let words: Vec<_> = pair[0].to_str()?.trim_start_matches(':').split(' ').collect();
        let [old_mode, _, old_object, _, status] = words[..] else { return None };
        let old = format!("{old_mode} {old_object}");
        Some(Edit { status: status.chars().next()?, path: pair[1].clone(), old })
    };
    Ok(fields.chunks_exact(2).filter_map(edit).collect())
}

/// What git ignores, with a folder standing for all that is in it.
pub fn ignored(git: &Git) -> Result<Vec<PathBuf>> {
    let args = [
        "status",
        "--porcelain",
        "-z",
        "--ignored=matching",
        "--untracked-files=all",
        "--no-renames",
    ];
    let entries = git.call(args).paths()?;
    let path = |entry: &PathBuf| {
        Some(OsStr::from_bytes(entry.as_os_str().as_bytes().strip_prefix(b"!! ")?).into())
    };
    Ok(entries.iter().filter_map(path).collect())
}

/// Files that are neither tracked nor ignored. Another repository is one entry, ending in `/`.
pub fn untracked(git: &Git) -> Result<Vec<PathBuf>> {
    git.call(["ls-files", "-z", "--others", "--exclude-standard"]).paths()
}

pub fn is_repository(entry: &Path) -> bool {
    entry.as_os_str().as_bytes().ends_with(b"/")
}

impl Snapshots {
    pub fn new(git: &Git, left_out: Vec<PathBuf>) -> Result<Self> {
        let dir = TempDir::with_prefix("pi-bg-index-").cannot("create a temporary directory")?;
        let (theirs, ours) = (git.git_path("index")?, dir.path().join("index"));
        // With its time, by which git knows which entries it cannot trust to be current.
        let copy = || {
            let written = fs::metadata(&theirs)?.modified()?;
            fs::copy(&theirs, &ours)?;
            File::options().write(true).open(&ours)?.set_modified(written)
        };
        files::optional(copy()).cannot("copy git's index")?;
        let snapshots = Self { git: git.with_index(&ours), dir, left_out };
        snapshots.unhide().map(|()| snapshots)
    }

    /// Files that git has been told not to look at can hold edits all the same.
    fn unhide(&self) -> Result<()> {
        let entries = self.git.call(["ls-files", "-z", "-v"]).paths()?;
        let hidden = entries
            .iter()
            .map(|entry| entry.as_os_str().as_bytes())
            .filter(|entry| b"hsS".contains(&entry[0]));
        let hidden = hidden.map(|entry| Path::new(OsStr::from_bytes(&entry[2..])));
        let hidden: Vec<_> = hidden.filter(|path| self.git.top.join(path).exists()).collect();
        let flags = ["--no-assume-unchanged", "--no-skip-worktree"]
            .into_iter()
            .filter(|_| !hidden.is_empty());
        flags.into_iter().try_for_each(|flag| {
            self.git.call(["update-index", flag, "-z", "--stdin"]).paths_in(&hidden).run()
        })
    }

    /// Before the first snapshot, the tree of what has been staged.
    pub fn staged(&self) -> Option<String> {
        self.git.call(["write-tree"]).text().ok()
    }

    /// Leaves those files out even if someone has added them.
    pub fn without_left_out(self) -> Result<Self> {
        if !self.left_out.is_empty() {
            let remove =
                ["--literal-pathspecs", "rm", "-rqf", "--cached", "--ignore-unmatch", "--"];
            self.git.call(remove).args(&self.left_out).run()?;
        }
        Ok(self)
    }

    /// What is ignored now stays out of later snapshots, whatever becomes of `.gitignore`.
    /// Otherwise a rollback could take an old `.env` for a new file.
    pub fn leave_out_ignored(&mut self) -> Result<()> {
        self.left_out.extend(ignored(&self.git)?);
        self.left_out.sort();
        self.left_out.dedup();
        Ok(())
    }

    /// The tree of the files as they are now.
    pub fn take(&self) -> Result<String> {
        // Neither line endings nor a sparse checkout's patterns may keep a file out.
        let add = |args| self.git.call(["-c", "core.safecrlf=false"]).args(args);
        add(&["add", "--update", "--sparse"][..]).run()?;
        let mut new = untracked(&self.git)?;
        new.retain(|path| {
            !is_repository(path) && !self.left_out.iter().any(|out| path.starts_with(out))
        });
        if !new.is_empty() {
            add(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"])
                .paths_in(new)
                .run()?;
        }
        self.git.call(["write-tree"]).text()
    }

    /// Turns the files from `now`, the last snapshot, into the tree `to`. If one has changed since,
    /// or is in the way, nothing is done.
    pub fn switch(&self, now: &str, to: &str) -> Result<()> {
        let edits = edits(&self.git, now, to)?;
        let goes = |path: &Path| edits.iter().any(|edit| edit.status == 'D' && edit.path == path);
        let mut in_the_way = Vec::new();
        // git itself would overwrite what it ignores.
        for added in edits.iter().filter(|edit| edit.status == 'A').map(|edit| &edit.path) {
            let kind = |path: &Path| fs::symlink_metadata(self.git.top.join(path)).ok();
            let mut files =
                added.ancestors().filter(|path| kind(path).is_some_and(|k| !k.is_dir()));
            let is_blocked = files.any(|file| !goes(file))
                || (kind(added).is_some_and(|kind| kind.is_dir()) && self.has_untracked(added)?);
            in_the_way.extend(is_blocked.then(|| added.display()));
        }
        if !in_the_way.is_empty() {
            return Err(Error::failed(format!(
                "ignored files are in the way of: {}",
                listed(&in_the_way)
            ))
            .hint("nothing was changed; move them away, and try again"));
        }
        self.read_tree(now, to).args(["--dry-run"]).run()?;
        self.read_tree(now, to).run().map_err(|error| self.recover(now, error))
    }

    fn read_tree(&self, from: &str, to: &str) -> GitCommand {
        // A sparse checkout would otherwise keep some of the files from being written.
        let everything = ["--no-sparse-checkout", "--no-recurse-submodules"];
        self.git.call(["read-tree", "-m", "-u"]).args(everything).args([from, to])
    }

    /// git can fail halfway, as at a folder that it may not write. This puts the files back as
    /// they are in the snapshot `before`, and has the error say how things stand.
    pub fn recover(&self, before: &str, error: Error) -> Error {
        let now = self.take().unwrap_or_default();
        if now == before {
            return error;
        }
        let pin = |tree| {
            self.git
                .keep(tree, &[], "Around a failed change")
                .and_then(|commit| self.git.pin("interrupted", &commit))
        };
        match (pin(before), pin(&now).and_then(|_| self.read_tree(&now, before).run())) {
            (_, Ok(())) => {
                error.hint("the files have been put back as they were; fix that, and try again")
            }
            (Ok(saved), _) => error.hint(format!(
                "some files have changed; `git restore --source {saved} .` puts them back"
            )),
            (Err(_), _) => error.hint(format!(
                "some files have changed; `git restore --source {before} .` puts them back"
            )),
        }
    }

    fn has_untracked(&self, dir: &Path) -> Result<bool> {
        let others = self.git.call(["--literal-pathspecs", "ls-files", "-z", "--others", "--"]);
        Ok(!others.args([dir]).paths()?.is_empty())
    }

    /// The tree `now`, with the chosen files as they are in `before`; and those files.
    pub fn reverted(
        &self,
        before: &str,
        now: &str,
        chosen: impl Fn(&Path) -> bool,
    ) -> Result<(String, Vec<PathBuf>)> {
        let mut edits = edits(&self.git, before, now)?;
        edits.retain(|edit| chosen(&edit.path));
        // Removals first, in case a file has become a folder.
        edits.sort_by_key(|edit| edit.status != 'A');
        let line = |edit: &Edit| {
            [edit.old.as_bytes(), b"\t", edit.path.as_os_str().as_bytes(), b"\0"].concat()
        };
        let scratch = self.git.with_index(&self.dir.path().join("scratch"));
        scratch.call(["read-tree", now]).run()?;
        scratch
            .call(["update-index", "-z", "--index-info"])
            .input(edits.iter().flat_map(line).collect::<Vec<_>>())
            .run()?;
        let mut paths: Vec<_> = edits.into_iter().map(|edit| edit.path).collect();
        paths.sort();
        Ok((scratch.call(["write-tree"]).text()?, paths))
    }
}
