//! The checkout's commit hooks. They run in a temporary working tree in which the commit's files
//! are staged, so whatever a hook rewrites or stashes is neither the person's nor the job's.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use tempfile::TempDir;

use super::Setback;
use crate::error::{Context, Error, OrLog, Result};
use crate::job::Worktree;
use crate::sys::files;
use crate::sys::git::Git;
use crate::sys::lock::Lock;
use crate::text::{Excerpt, Limit};
use crate::worktree::checkout::share_filter_data;
use crate::worktree::snapshot::status;

const BEFORE_A_COMMIT: [&str; 4] =
    ["pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg"];

/// A commit that is yet to be made.
pub struct CommitDraft {
    pub tree: String,
    pub message: String,
}

pub struct Hooks<'a> {
    worktree: &'a Worktree,
    /// The checkout's hooks folder, even if it is tracked, so that the work cannot change the hooks
    /// that check it.
    dir: PathBuf,
}

impl<'a> Hooks<'a> {
    pub fn find(worktree: &'a Worktree) -> Result<Option<Self>> {
        let git = Git::at(&worktree.checkout);
        // `core.hooksPath` may be no folder at all, such as /dev/null.
        let dir = git.top.join(git.call(["rev-parse", "--git-path", "hooks"]).text()?);
        let is_there = |name: &&str| access(dir.join(name), Access::EXEC_OK).is_ok();
        let is_configured = || git.call(["config", "--get-regexp", r"^hook\."]).run().is_ok();
        let has_any = BEFORE_A_COMMIT.iter().any(is_there) || is_configured();
        Ok(has_any.then_some(Self { worktree, dir }))
    }

    /// Returns the commit as the hooks have left it, unless one of them rejects it.
    pub fn run(&self, parents: &[&str], draft: &CommitDraft) -> Result<CommitDraft, Setback> {
        let scratch = Scratch::new(self.worktree, parents, &draft.tree)?;
        let file = scratch.git_dir.path().join("COMMIT_EDITMSG");
        fs::write(&file, format!("{}\n", draft.message.trim_end())).cannot("write the message")?;
        let (first, source) = match parents {
            [_] => ("pre-commit", "message"),
            _ => ("pre-merge-commit", "merge"),
        };
        let git = &scratch.git;
        self.run_one(git, first, &[])?;
        self.run_one(git, "prepare-commit-msg", &[file.as_ref(), source.as_ref()])?;
        self.run_one(git, "commit-msg", &[file.as_ref()])?;
        let message = fs::read(&file).cannot("read the message")?;
        let message = git.call(["stripspace"]).input(message).text()?;
        if message.is_empty() {
            return Err(Error::failed("a hook has left the commit's message empty")
                .hint("nothing was changed; fix the hook, and try again")
                .into());
        }
        Ok(CommitDraft { tree: git.call(["write-tree"]).text()?, message })
    }

    fn run_one(&self, git: &Git, name: &str, args: &[&OsStr]) -> Result<(), Setback> {
        let mut setting = OsString::from("core.hooksPath=");
        setting.push(&self.dir);
        let run = git.call(["-c".as_ref(), setting.as_os_str()]).env("GIT_EDITOR", ":");
        let output =
            run.args(["hook", "run", "--ignore-missing", name, "--"]).args(args).output()?;
        if output.status.success() {
            return Ok(());
        }
        let said = Excerpt::of_output(&output.stderr, Limit { lines: 40, bytes: 4000 }).text;
        let said = if said.is_empty() { said } else { format!(":\n{said}") };
        let fix = match name {
            "commit-msg" => "give a message that it accepts".into(),
            _ => format!("fix that in {}", self.worktree.path.display()),
        };
        let error = Error::failed(format!("the {name} hook has rejected the work{said}")).hint(format!(
            "nothing was changed; {fix}, and try again. A person can skip hooks with --no-verify"
        ));
        Err(if name == "commit-msg" { Setback::Message(error) } else { Setback::Hook(error) })
    }
}

/// Runs, in the checkout, the hooks that are only notified after the fact.
pub fn run_after(git: &Git, has_committed: bool) {
    let run = || git.call(["hook", "run", "--ignore-missing"]);
    if has_committed {
        run().args(["post-commit"]).run().or_log("run the post-commit hook");
    }
    run().args(["post-merge", "--", "0"]).run().or_log("run the post-merge hook");
}

/// A working tree of the repository that git does not list, so a crash leaves nothing in the way.
struct Scratch {
    git: Git,
    git_dir: TempDir,
    _files: TempDir,
    _alone: Lock,
}

impl Scratch {
    fn new(worktree: &Worktree, parents: &[&str], tree: &str) -> Result<Self> {
        let checkout = Git::at(&worktree.checkout);
        let in_git = checkout.git_path("pi-bg-hooks")?;
        let in_cache = files::cache_dir().join("hooks").join(files::key(&in_git.to_string_lossy()));
        let alone = Lock::wait_for(&in_git.with_extension("turn")).cannot("lock the checkout")?;
        let git_dir = only_dir_in(&in_git)?;
        let files = only_dir_in(&in_cache)?;
        let top = files.path().join(checkout.top.file_name().unwrap_or("tree".as_ref()));
        let common = checkout.common_dir()?;
        let create = || {
            fs::create_dir(&top)?;
            let link = [b"gitdir: ", git_dir.path().as_os_str().as_bytes()].concat();
            fs::write(top.join(".git"), link)?;
            fs::write(git_dir.path().join("commondir"), common.as_os_str().as_bytes())?;
            let mut heads = ["HEAD", "MERGE_HEAD"].iter().zip(parents);
            heads.try_for_each(|(name, at)| fs::write(git_dir.path().join(name), format!("{at}\n")))
        };
        create().cannot("make a working tree for the hooks")?;
        let git = Git::at(top).with_index(&git_dir.path().join("index"));
        share_filter_data(&checkout, &git)?;
        let fill = ["-c", "checkout.workers=0", "read-tree", "--reset", "-u"];
        git.call(fill).args(["--no-sparse-checkout", "--no-recurse-submodules", tree]).run()?;
        lend_files(worktree, &git)?;
        Ok(Self { git, git_dir, _files: files, _alone: alone })
    }
}

/// A new folder in `parent`, in place of any that a killed landing has left there.
fn only_dir_in(parent: &Path) -> Result<TempDir> {
    files::optional(fs::remove_dir_all(parent)).or_log("remove an old working tree for hooks");
    let create = files::create_dir(parent).and_then(|()| TempDir::with_prefix_in("run-", parent));
    create.cannot(format!("create a folder in {}", parent.display()))
}

/// Links to what hooks need and no commit holds: the worktree's packages, builds and submodules,
/// and the checkout's ignored files, which may configure them.
fn lend_files(worktree: &Worktree, scratch: &Git) -> Result<()> {
    let has_folder = worktree.path.is_dir();
    let source = Git::at(if has_folder { &worktree.path } else { &worktree.checkout });
    let mut paths = status(&source)?.ignored;
    if scratch.top.join(".gitmodules").exists() {
        let entries = scratch.call(["ls-files", "-z", "--format=%(objectmode) %(path)"]).paths()?;
        let folders = entries.iter().filter_map(|entry| entry.to_str()?.strip_prefix("160000 "));
        paths.extend(folders.map(PathBuf::from));
    }
    for path in paths {
        lend(&source.top.join(&path), &scratch.top.join(&path)).or_log("lend a file to the hooks");
    }
    for path in status(&Git::at(&worktree.checkout))?.ignored {
        let file = worktree.checkout.join(&path);
        if file.is_file() {
            lend(&file, &scratch.top.join(&path)).or_log("lend a file to the hooks");
        }
    }
    Ok(())
}

/// A folder becomes one full of links, since a pattern such as `build/` does not cover a link.
fn lend(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        return link(from, to);
    }
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        link(&from.join(&name), &to.join(&name))?;
    }
    Ok(())
}

fn link(from: &Path, to: &Path) -> io::Result<()> {
    if to.symlink_metadata().is_ok() || to.ends_with(".git") {
        return Ok(());
    }
    // git does not follow a link to this file.
    if to.ends_with(".gitignore") {
        return files::with_dir(to, || fs::copy(from, to)).map(drop);
    }
    files::with_dir(to, || symlink(from, to))
}
