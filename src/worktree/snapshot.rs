//! A working tree's files as git trees. It all goes through a private index, so the
//! person's own, and their branches, are never touched.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{Access, access};
use tempfile::TempDir;

use crate::error::{Context, Result};
use crate::sys::files;
use crate::sys::git::Git;

/// An untracked file of more than this takes seconds to put into git, and stays there for weeks.
pub(super) const LARGE_BYTES: u64 = 16 << 20;

pub struct Snapshots {
    /// With the private index, which is as the last snapshot left it.
    pub(super) git: Git,
    pub(super) dir: TempDir,
    /// Untracked files and folders that no snapshot takes in.
    pub left_out: Vec<PathBuf>,
}

/// How one file differs between two trees.
pub struct Edit {
    pub status: char,
    pub path: PathBuf,
    /// Its mode and object in the first, and in the second.
    pub(super) old: String,
    pub(super) new: String,
}

pub fn edits(git: &Git, from: &str, to: &str) -> Result<Vec<Edit>> {
    if from == to {
        return Ok(Vec::new());
    }
    let fields = git.call(["diff-tree", "-r", "-z", "--no-renames", from, to]).paths()?;
    let edit = |pair: &[PathBuf]| {
        let words: Vec<_> = pair[0].to_str()?.trim_start_matches(':').split(' ').collect();
        let [old_mode, new_mode, old_object, new_object, status] = words[..] else { return None };
        let old = format!("{old_mode} {old_object}");
        let new = format!("{new_mode} {new_object}");
        Some(Edit { status: status.chars().next()?, path: pair[1].clone(), old, new })
    };
    Ok(fields.chunks_exact(2).filter_map(edit).collect())
}

/// How a working tree differs from its HEAD. A listed folder includes everything in it.
#[derive(Default)]
pub struct Status {
    pub changed: Vec<PathBuf>,
    /// Those of `changed` that were staged, and then changed again.
    pub staged_apart: Vec<PathBuf>,
    pub untracked: Vec<PathBuf>,
    pub ignored: Vec<PathBuf>,
}

pub fn status(git: &Git) -> Result<Status> {
    let args = ["--porcelain", "-z", "--ignored=matching", "--untracked-files=all", "--no-renames"];
    let mut status = Status::default();
    for entry in git.call(["status"]).args(args).paths()? {
        let (code, path) = entry.as_os_str().as_bytes().split_at(3);
        if matches!(code, [b'A' | b'M' | b'T', b'D' | b'M' | b'T', _]) {
            status.staged_apart.push(OsStr::from_bytes(path).into());
        }
        let list = match code {
            b"!! " => &mut status.ignored,
            b"?? " => &mut status.untracked,
            _ => &mut status.changed,
        };
        list.push(OsStr::from_bytes(path).into());
    }
    Ok(status)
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
        // Otherwise half of an interrupted switch could be taken for somebody's edits.
        super::switch::settle(git)?;
        // Keep the index's time, which git uses to tell which entries may be stale.
        let snapshots =
            Self::with_index_dated(git, left_out, |index| index.metadata()?.modified())?;
        let is_hidden = |tag: u8, path: &Path| b"hsS".contains(&tag) && git.top.join(path).exists();
        snapshots.distrust(is_hidden).map(|()| snapshots)
    }

    /// For a tree in which only these files have been written since it was checked out. git would
    /// read all the others again, for being as new as its index.
    pub fn of_touched(git: &Git, left_out: Vec<PathBuf>, touched: &[PathBuf]) -> Result<Self> {
        let later = SystemTime::now() + Duration::from_secs(2);
        let snapshots = Self::with_index_dated(git, left_out, |_| Ok(later))?;
        let touched: HashSet<_> = touched.iter().map(|path| path.as_os_str()).collect();
        snapshots.distrust(|_, path| touched.contains(path.as_os_str())).map(|()| snapshots)
    }

    fn with_index_dated(
        git: &Git,
        left_out: Vec<PathBuf>,
        date: impl Fn(&Path) -> io::Result<SystemTime>,
    ) -> Result<Self> {
        let dir = files::private_temp_dir("pi-bg-index-").cannot("create a temporary directory")?;
        let theirs = git.git_path("index")?;
        let ours = dir.path().join("index");
        let copy = || {
            let written = date(&theirs)?;
            fs::copy(&theirs, &ours)?;
            File::options().write(true).open(&ours)?.set_modified(written)
        };
        files::optional(copy()).cannot("copy git's index")?;
        Ok(Self { git: git.with_index(&ours), dir, left_out })
    }

    /// Has git read the chosen files again, even those that it has been told not to look at. The
    /// tag is that of `ls-files -v`.
    fn distrust(&self, chosen: impl Fn(u8, &Path) -> bool) -> Result<()> {
        let mut entries = Vec::new();
        for entry in
            self.git.call(["ls-files", "-z", "-v", "--stage"]).bytes()?.split_inclusive(|&b| b == 0)
        {
            let name = entry.splitn(2, |&byte| byte == b'\t').last().unwrap_or_default();
            if chosen(entry[0], Path::new(OsStr::from_bytes(&name[..name.len() - 1]))) {
                entries.extend(&entry[2..]);
            }
        }
        if entries.is_empty() {
            return Ok(());
        }
        // An entry that is put in anew has no flags, and no record of the file's size or time.
        self.git.call(["update-index", "-z", "--index-info"]).input(entries).run()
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

    /// Keeps the files that `to` has added to `from` in later snapshots, even if they are ignored by
    /// then. Otherwise an untracked file that was carried along could be taken for deleted.
    pub fn keep_added(&self, from: &str, to: &str) -> Result<()> {
        if from == to {
            return Ok(());
        }
        let is_there = |path: &PathBuf| {
            self.git.top.join(path).symlink_metadata().is_ok_and(|file| !file.is_dir())
        };
        let added = edits(&self.git, from, to)?.into_iter().filter(|edit| edit.status == 'A');
        let add =
            ["-c", "core.safecrlf=false", "update-index", "--add", "--replace", "-z", "--stdin"];
        self.git.call(add).paths_in(added.map(|edit| edit.path).filter(is_there)).run()
    }

    /// What is ignored now stays out of later snapshots, whatever becomes of `.gitignore`.
    /// Otherwise a rollback could take an old `.env` for a new file.
    pub fn leave_out_ignored(&mut self) -> Result<()> {
        self.left_out.extend(status(&self.git)?.ignored);
        self.left_out.sort();
        self.left_out.dedup();
        Ok(())
    }

    /// Leaves out the chosen ones of the untracked files, and returns them.
    pub fn leave_out_new(
        &mut self,
        chosen: impl Fn(&Path, &Metadata) -> bool,
    ) -> Result<Vec<PathBuf>> {
        let mut paths = self.new_files()?;
        paths.retain(|path| {
            self.git.top.join(path).symlink_metadata().is_ok_and(|file| chosen(path, &file))
        });
        self.left_out.extend(paths.clone());
        Ok(paths)
    }

    /// Leaves out the untracked files that only their owner can read, and returns them. As git
    /// objects, they could be read by whoever can read the repository.
    pub fn leave_out_private(&mut self) -> Result<Vec<PathBuf>> {
        let objects = self.git.git_path("objects")?.metadata();
        if objects.is_ok_and(|folder| folder.mode() & 0o011 == 0) {
            return Ok(Vec::new());
        }
        self.leave_out_new(|_, file| file.is_file() && file.mode() & 0o044 == 0)
    }

    fn new_files(&self) -> Result<Vec<PathBuf>> {
        let mut new = untracked(&self.git)?;
        let left_out: HashSet<_> = self.left_out.iter().map(PathBuf::as_path).collect();
        let is_readable =
            |file: PathBuf| file.is_symlink() || access(file, Access::READ_OK).is_ok();
        new.retain(|path| {
            !is_repository(path)
                && !path.ancestors().any(|above| left_out.contains(above))
                && is_readable(self.git.top.join(path))
        });
        Ok(new)
    }

    /// The tree of the files as they are now, as far as git can read them.
    pub fn take(&self) -> Result<String> {
        // Neither line endings nor a sparse checkout's patterns may keep a file out.
        let add = |args| self.git.call(["-c", "core.safecrlf=false"]).args(args);
        add(&["add", "--update", "--sparse", "--ignore-errors"][..]).allow_exit(1).run()?;
        if let new @ [_, ..] = &self.new_files()?[..] {
            add(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"])
                .paths_in(new)
                .run()?;
        }
        self.git.call(["write-tree"]).text()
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
        if edits.is_empty() {
            return Ok((self.git.tree_of(now)?, Vec::new()));
        }
        // Removals first, in case a file has become a folder.
        edits.sort_by_key(|edit| edit.status != 'A');
        let line = |edit: &Edit| {
            [edit.old.as_bytes(), b"\t", edit.path.as_os_str().as_bytes(), b"\0"].concat()
        };
        let tree = self.amended(now, edits.iter().flat_map(line).collect())?;
        let mut paths: Vec<_> = edits.into_iter().map(|edit| edit.path).collect();
        paths.sort();
        Ok((tree, paths))
    }

    /// The tree with the contents of `file` at `path`.
    pub fn with_file(&self, tree: &str, path: &Path, file: &Path) -> Result<String> {
        let object = self.git.call(["hash-object", "-w", "--path"]).args([path, file]).text()?;
        let mode = if access(file, Access::EXEC_OK).is_ok() { "100755" } else { "100644" };
        let entry = format!("{mode} {object}\t");
        self.amended(tree, [entry.as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat())
    }

    /// The tree with other contents, as git stores them, in one of its files.
    pub fn with_contents(&self, tree: &str, path: &Path, contents: &[u8]) -> Result<String> {
        let object = self.git.call(["hash-object", "-w", "--stdin"]).input(contents).text()?;
        let old =
            self.git.call(["--literal-pathspecs", "ls-tree", tree, "--"]).args([path]).text()?;
        let entry = format!("{old:.6} {object}\t");
        self.amended(tree, [entry.as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat())
    }

    fn amended(&self, tree: &str, entries: Vec<u8>) -> Result<String> {
        let scratch = self.git.with_index(&self.dir.path().join("scratch"));
        scratch.call(["read-tree", tree]).run()?;
        scratch.call(["update-index", "-z", "--index-info"]).input(entries).run()?;
        scratch.call(["write-tree"]).text()
    }
}
