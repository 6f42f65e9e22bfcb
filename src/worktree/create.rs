//! Making a job's worktree, or finding it again.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::checkout::check_out;
use super::provide::{Wanted, keep_private, make_parents, provide};
use super::snapshot::{Snapshots, status};
use super::{branch_tip, claim, current, exists, lock, name, relative};
use crate::error::{Context, Error, Result};
use crate::job::worktree::{Isolation, Start};
use crate::job::{Worktree, name};
use crate::settings::Settings;
use crate::sys::git::Git;
use crate::sys::{self, files};
use crate::text::listed;

const FOLDER: &str = ".worktrees";

/// Checks that a worktree can be made for work in `dir`. Changes to `own_files` do not count.
pub fn plan(
    dir: &Path,
    from: Start,
    own_files: &[PathBuf],
    settings: &Settings,
) -> Result<Isolation> {
    let git = Git::around(dir)?;
    let from = match from {
        Start::Base(revision) => Start::Base(commit_named(&git, &revision)?),
        _ if git.commit_of("HEAD").is_none() => {
            return Err(Error::refused("the repository has no commit to make a worktree from")
                .hint("commit once, then try again"));
        }
        other => other,
    };
    if is_read_only(&git.common_dir()?) {
        return Err(Error::refused("the repository is read-only here, so it can get no worktree")
            .hint("an agent in a worktree runs its jobs there: leave out the worktree"));
    }
    if from == Start::Head {
        // Otherwise half of an interrupted landing would be taken for uncommitted changes.
        super::switch::settle(&git)?;
        let status = status(&git)?;
        let given = Wanted::among(&git, &status, settings)?.paths();
        let harmless =
            [relative(&git.top, own_files), given, own_folders(&git, settings)?].concat();
        let mut dirty = [status.changed, status.untracked].concat();
        dirty.retain(|path| !harmless.iter().any(|harmless| path.starts_with(harmless)));
        if !dirty.is_empty() {
            let files = listed(&dirty.iter().map(|path| path.display()).collect::<Vec<_>>());
            return Err(Error::refused(format!("the checkout has uncommitted changes: {files}"))
                .hint("commit them, carry them along with --include-wip, or leave them out with --base HEAD"));
        }
    }
    let subdir = dir.strip_prefix(&git.top).unwrap_or(Path::new("")).to_owned();
    Ok(Isolation { checkout: git.top, subdir, from })
}

fn commit_named(git: &Git, revision: &str) -> Result<String> {
    git.commit_of(revision).ok_or_else(|| {
        Error::refused(format!("{revision:?} names no commit"))
            .hint("give a branch, a tag or a hash")
    })
}

/// Whether the path is read-only, as the checkout is for an agent in a worktree. The path need not
/// exist yet.
fn is_read_only(path: &Path) -> bool {
    let nearest = path.ancestors().find(|dir| dir.exists());
    nearest.is_some_and(|dir| access(dir, Access::WRITE_OK) == Err(Errno::ROFS))
}

/// What `ready` has made or was about to, so that a launch that fails can take it back.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Made {
    claim: Option<PathBuf>,
    branch: bool,
    folder: bool,
    wip: Option<String>,
}

/// Chooses the worktree's path, unless it has one. Returns the job's directory in it. Before each
/// step, `note` is told what would have to be cleaned up if the process died.
pub fn place(
    worktree: &mut Worktree,
    slug: &str,
    settings: &Settings,
    note: Note,
) -> Result<PathBuf> {
    let git = Git::at(&worktree.checkout);
    let _alone = lock(&git)?;
    claim_place(&git, worktree, slug, settings, note)?;
    // Until it is made, there is nothing to land or to keep.
    worktree.removed = true;
    Ok(job_dir(worktree))
}

/// Like `place`, and also brings the worktree into being, unless it is there.
pub fn ready(
    worktree: &mut Worktree,
    slug: &str,
    settings: &Settings,
    note: Note,
) -> Result<PathBuf> {
    let git = Git::at(&worktree.checkout);
    let _alone = lock(&git)?;
    let made = claim_place(&git, worktree, slug, settings, note)?;
    if !exists(worktree) {
        add(&git, worktree, settings, made, note)?;
    }
    // The job's own folder may hold nothing that git tracks.
    let dir = job_dir(worktree);
    fs::create_dir_all(&dir).cannot("create the job's directory").map(|()| dir)
}

fn claim_place(
    git: &Git,
    worktree: &mut Worktree,
    slug: &str,
    settings: &Settings,
    note: Note,
) -> Result<Made> {
    let mut made = Made::default();
    if worktree.branch.is_empty() {
        made.claim = Some(choose_place(git, worktree, slug, settings)?);
        note(worktree, &made)?;
    } else {
        *worktree = Worktree { from: worktree.from.clone(), ..current(worktree) };
    }
    worktree.removed = false;
    worktree.landed = false;
    worktree.kept_for = None;
    worktree.saved = None;
    Ok(made)
}

fn job_dir(worktree: &Worktree) -> PathBuf {
    worktree.path.join(&worktree.subdir).components().collect()
}

pub type Note<'a> = &'a mut dyn FnMut(&Worktree, &Made) -> Result<()>;

pub fn undo(worktree: &Worktree, made: &Made) -> Result<()> {
    let git = Git::at(&worktree.checkout);
    let _alone = lock(&git)?;
    if made.folder {
        // git leaves one locked, or with no `.git` file yet, if it is killed while making it.
        _ = git.call(["worktree", "unlock"]).args([&worktree.path]).run();
        files::optional(fs::remove_dir_all(&worktree.path)).cannot("remove the worktree")?;
        super::remove::remove_folder(&git, worktree)?;
    }
    if made.branch {
        super::remove::remove_refs(&git, worktree)?;
    }
    if let Some(name) = &made.wip {
        git.call(["update-ref", "-d", name]).run()?;
    }
    if let Some(claim) = &made.claim {
        files::discard(claim);
    }
    Ok(())
}

/// A path is never reused. Otherwise an old job's `discard` or resume could act on the worktree of
/// a newer job with the same slug.
fn choose_place(
    git: &Git,
    worktree: &mut Worktree,
    slug: &str,
    settings: &Settings,
) -> Result<PathBuf> {
    // With its links resolved, since a job's directory is fixed before its worktree may exist.
    let folder = files::resolve(&folder(git, settings)?);
    // A branch cannot be a folder of branches too.
    let prefix = if git.commit_of("refs/heads/agent").is_some() { "agent-" } else { "agent/" };
    for name in [slug.to_owned()].into_iter().chain((2..).map(|number| format!("{slug}-{number}")))
    {
        worktree.path = folder.join(&name);
        worktree.branch = format!("{prefix}{name}");
        let claim = claim(worktree)?;
        if !claim.exists()
            && worktree.path.symlink_metadata().is_err()
            && branch_tip(worktree).is_none()
        {
            return files::append(&claim, b"")
                .cannot("claim a place for the worktree")
                .map(|()| claim);
        }
    }
    unreachable!("some name is free")
}

/// Whether `choose_place` has given out a branch of this name.
pub(super) fn is_agents_branch(git: &Git, branch: &str) -> bool {
    let Some(name) = branch.strip_prefix("agent/").or(branch.strip_prefix("agent-")) else {
        return false;
    };
    let place = Worktree { path: name.into(), checkout: git.top.clone(), ..Worktree::default() };
    claim(&place).is_ok_and(|claim| claim.exists())
}

/// The top of the repository's first checkout.
fn main_checkout(git: &Git) -> Result<PathBuf> {
    let common = git.common_dir()?;
    match common.parent() {
        Some(parent) if common.ends_with(".git") => Ok(parent.to_owned()),
        _ => Ok(git.top.clone()),
    }
}

/// Where the repository's worktrees go.
pub(super) fn folder(git: &Git, settings: &Settings) -> Result<PathBuf> {
    let main = main_checkout(git)?;
    let chosen = settings.worktree_dir.as_ref().map(|dir| files::expand_tilde(dir.as_ref()));
    let usual = main.join(chosen.as_deref().unwrap_or(FOLDER.as_ref()));
    // JavaScript's test runners collect every folder of the checkout, ignored or not.
    let has_package = main.join("package.json").exists() || git.top.join("package.json").exists();
    // A clone could bring a link to anywhere. One that the person has made is not tracked.
    let is_planted = usual.is_symlink()
        && Git::at(&main).call(["ls-files", "--error-unmatch", FOLDER]).run().is_ok();
    if (chosen.is_some() || !has_package && !is_planted) && !is_read_only(&usual) {
        return Ok(usual);
    }
    let data = sys::env("XDG_DATA_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let data = data.or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    let own = name::ascii_slug(&main.file_name().unwrap_or_default().to_string_lossy());
    let own = format!("pi-bg/worktrees/{own}-{:.8}", files::key(&main.to_string_lossy()));
    Ok(data.map_or(usual, |data| data.join(own)))
}

/// The folders in this checkout that may hold worktrees.
fn own_folders(git: &Git, settings: &Settings) -> Result<Vec<PathBuf>> {
    let chosen = folder(git, settings)?.canonicalize();
    let mut folders = relative(&git.top, &Vec::from_iter(chosen));
    folders.retain(|folder| folder != Path::new(""));
    Ok([folders, vec![FOLDER.into()]].concat())
}

fn add(
    git: &Git,
    worktree: &mut Worktree,
    settings: &Settings,
    mut made: Made,
    note: Note,
) -> Result<()> {
    // A branch that has outlived its folder may hold commits.
    made.branch = branch_tip(worktree).is_none();
    made.folder = true;
    note(worktree, &made)?;
    if made.branch {
        worktree.head = match &mut worktree.from {
            Start::Base(revision) => {
                *revision = commit_named(git, revision)?;
                revision.clone()
            }
            Start::Head | Start::Wip => commit_named(git, "HEAD")?,
        };
        worktree.base = worktree.head.clone();
        git.call(["branch", "--no-track", &worktree.branch, &worktree.head]).run()?;
    }
    check_out(git, &worktree.path, &worktree.branch)?;
    worktree.path = worktree.path.canonicalize().cannot("find the new worktree")?;
    exclude_folder(git, &worktree.path)?;

    let status = status(git)?;
    let wanted = Wanted::among(git, &status, settings)?;
    if worktree.from == Start::Wip && made.branch {
        let wip = Snapshots::new(git, wanted.paths())?.take()?;
        worktree.base = git.keep(&wip, &[&worktree.head], "Uncommitted changes")?;
        // Pin it permanently, since the person may rely on this copy and drop their own.
        made.wip = Some(git.pin(&format!("{}/wip", name(worktree)), &worktree.base)?);
        note(worktree, &made)?;
    }
    if worktree.base != worktree.head && branch_tip(worktree).as_ref() == Some(&worktree.head) {
        let snapshots = Snapshots::new(&Git::at(&worktree.path), Vec::new())?;
        snapshots.switch(&snapshots.take()?, &worktree.base)?;
    }
    // Uncommitted files are copied through git, which does not keep their read permissions.
    for path in status.changed.iter().chain(&status.untracked) {
        let copy = worktree.path.join(path);
        if copy.is_file() {
            make_parents(&git.top, &worktree.path, path)
                .and_then(|()| keep_private(&git.top.join(path), &copy))
                .cannot(format!("keep {} private", path.display()))?;
        }
    }
    (worktree.provided, worktree.runtime) = provide(git, &wanted, &worktree.path)?;
    // A pattern such as `build/` does not cover a link.
    let mut links = worktree.provided.clone();
    links.retain(|path| worktree.path.join(path).is_symlink());
    let is_ignored = |link: &PathBuf| {
        Git::at(&worktree.path).call(["check-ignore", "--"]).args([link]).run().is_ok()
    };
    links.retain(|link| !is_ignored(link));
    exclude(git, &links)?;
    worktree.awaits_setup = true;
    super::mark_ready(worktree, false);
    Ok(())
}

/// Has git ignore the folder that holds this tree, if that is in the checkout.
pub(super) fn exclude_folder(git: &Git, tree: &Path) -> Result<()> {
    let Ok(inner) = tree.strip_prefix(main_checkout(git)?) else { return Ok(()) };
    exclude(git, &[inner.parent().filter(|dir| *dir != Path::new("")).unwrap_or(inner).into()])
}

/// Adds paths to the exclude file that all of the repository's worktrees share.
fn exclude(git: &Git, paths: &[PathBuf]) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let file = git.git_path("info/exclude")?;
    let known =
        files::optional(fs::read(&file)).cannot("read git's exclude file")?.unwrap_or_default();
    let known = String::from_utf8_lossy(&known);
    let escape = |c: char| if "\\*?[ ".contains(c) { format!("\\{c}") } else { c.to_string() };
    let lines = paths
        .iter()
        .map(|path| format!("/{}", path.to_string_lossy().chars().map(escape).collect::<String>()));
    let new: String = lines
        .filter(|line| !known.lines().any(|old| old == line))
        .map(|line| line + "\n")
        .collect();
    if new.is_empty() {
        return Ok(());
    }
    let gap = if known.is_empty() || known.ends_with('\n') { "" } else { "\n" };
    files::append(&file, format!("{gap}{new}").as_bytes()).cannot("write git's exclude file")
}
