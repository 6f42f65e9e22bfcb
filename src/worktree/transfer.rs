//! Sending a working tree to another machine as git objects, and taking its changes back.

use std::fs::{self, File};
use std::io::Seek;
use std::path::{Component, Path, PathBuf};

use super::create::{self, Made};
use super::{Snapshots, describe, name, snapshot};
use crate::error::{Context, Error, OrLog, Result};
use crate::job::machine::Code;
use crate::job::worktree::Start;
use crate::job::{Name, Worktree};
use crate::settings::Settings;
use crate::sys::files;
use crate::sys::git::Git;

/// A smaller pack is stored as loose objects, since many small packs slow git down.
const KEPT_PACK_BYTES: u64 = 100_000;

fn sent_ref(job: &Name) -> String {
    format!("refs/pi-bg-sent/{job}")
}

/// The files around `dir` as they are now, but for the ignored ones; or else those of `base`.
pub fn snapshot(dir: &Path, base: Option<&str>, job: &Name) -> Result<Code> {
    let git = Git::around(dir)?;
    let head = git.commit_of(base.unwrap_or("HEAD"));
    let committed = head.as_deref().map(|head| git.tree_of(head)).transpose()?;
    let tree = match committed.clone().filter(|_| base.is_some()) {
        Some(tree) => tree,
        None => Snapshots::new(&git, Vec::new())?.take()?,
    };
    let base = match head.clone().filter(|_| committed.as_ref() == Some(&tree)) {
        Some(head) => head,
        None => git.keep(&tree, &Vec::from_iter(head.as_deref()), "Uncommitted changes")?,
    };
    git.call(["update-ref", &sent_ref(job), &base]).run()?;
    let common = git.common_dir()?;
    let folder = common
        .ancestors()
        .filter_map(Path::file_name)
        .find(|name| *name != ".git")
        .unwrap_or_default();
    let repository = format!(
        "{}-{:.8}",
        crate::job::name::ascii_slug(&folder.to_string_lossy()),
        files::key(&common.to_string_lossy())
    );
    let global = git.call(["config", "--type=path", "core.excludesFile"]).text().map(PathBuf::from);
    let config = files::dir_from("XDG_CONFIG_HOME", "~/.config");
    let rules = [global.unwrap_or(config.join("git/ignore")), common.join("info/exclude")];
    let excludes = rules.map(|file| fs::read_to_string(file).unwrap_or_default()).join("\n");
    let (nested, head) = (nested(&git)?, head.unwrap_or(base.clone()));
    Ok(Code {
        checkout: git.top,
        repository,
        common_dir: common,
        excludes,
        nested,
        head,
        base,
        tree,
    })
}

/// No snapshot has their files.
pub(super) fn nested(git: &Git) -> Result<Vec<PathBuf>> {
    Ok(snapshot::untracked(git)?.into_iter().filter(|path| snapshot::is_repository(path)).collect())
}

/// Where its results go: the checkout that it was sent from, or else the repository's first.
pub fn home(code: &Code) -> Git {
    Git::at(code.common_dir.parent().filter(|_| !code.checkout.exists()).unwrap_or(&code.checkout))
}

/// Once the job has no more need of it.
pub fn forget(code: &Code, job: &Name) {
    home(code).call(["update-ref", "-d", &sent_ref(job)]).run().or_log("remove a snapshot's ref");
}

/// How the remote files differ from the checkout's.
pub fn caveats(code: &Code) -> Vec<String> {
    let has = |file: &str, text: &str| {
        fs::read_to_string(code.checkout.join(file)).is_ok_and(|all| all.contains(text))
    };
    let caveats = [
        (!code.nested.is_empty(), "repositories inside this one are not sent"),
        (has(".gitmodules", "path"), "the contents of submodules are not sent"),
        (
            has(".gitattributes", "filter="),
            "files with a git filter, such as LFS, are sent as git stores them",
        ),
    ];
    caveats.into_iter().filter(|(holds, _)| *holds).map(|(_, caveat)| caveat.into()).collect()
}

/// The objects of `tree` that are in none of the trees that the other side has.
pub fn pack(git: &Git, tree: &str, theirs: &[String]) -> Result<File> {
    let known = git
        .call(["cat-file", "--batch-check=%(objecttype) %(objectname)"])
        .input(theirs.join("\n"))
        .text()?;
    let shared = known
        .lines()
        .filter_map(|line| line.strip_prefix("tree "))
        .map(|tree| format!("^{tree}\n"));
    let mut file = tempfile::tempfile().cannot("create a temporary file")?;
    let pack = git
        .call(["pack-objects", "--revs", "--thin", "--stdout", "--quiet"])
        .input(shared.collect::<String>() + tree + "\n");
    pack.writing(file.try_clone().cannot("write a pack")?).run()?;
    file.rewind().cannot("read a pack").map(|()| file)
}

pub fn unpack(git: &Git, mut pack: File) -> Result<()> {
    let size = pack
        .stream_position()
        .and_then(|size| pack.rewind().map(|()| size))
        .cannot("read a pack")?;
    let store: &[&str] = if size < KEPT_PACK_BYTES {
        &["unpack-objects", "-q"]
    } else {
        &["index-pack", "--stdin", "--fix-thin"]
    };
    git.call(store).reading(pack).run()
}

/// Makes a worktree whose work is what leads from the snapshot to `tree`. git refuses a tree with a
/// path that would lead out of it.
pub fn bring_back(
    code: &Code,
    dir: &Path,
    tree: &str,
    slug: &str,
    settings: &Settings,
    note: &mut dyn FnMut(&Worktree, &Made) -> Result<()>,
) -> Result<Worktree> {
    if !tree.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(Error::failed(format!("{tree:?} is no tree")));
    }
    let subdir = dir.strip_prefix(&code.checkout).unwrap_or("".as_ref()).to_owned();
    let mut worktree = Worktree {
        checkout: home(code).top,
        subdir,
        from: Start::Base(code.head.clone()),
        ..Worktree::default()
    };
    // It is there to be read and landed, so it gets nothing that the remote job did not have.
    let bare =
        Settings { worktree_link: Vec::new(), worktree_copy: Vec::new(), ..settings.clone() };
    create::ready(&mut worktree, slug, &bare, note)?;
    let git = Git::at(&worktree.path);
    let snapshots = Snapshots::new(&git, worktree.provided.clone())?;
    snapshots.switch(&snapshots.take()?, tree)?;
    if code.base != code.head {
        git.pin(&format!("{}/wip", name(&worktree)), &code.base)?;
        (worktree.from, worktree.base) = (Start::Wip, code.base.clone());
    }
    worktree.awaits_setup = false;
    describe(&worktree);
    Ok(worktree)
}

/// git lands no ignored file, so this copies the fetched ones into the checkout. Returns those that
/// it has copied, and those that it has not, because another file is in their place.
pub fn copy_fetched(tree: &Worktree) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let ignored = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard"];
    let (mut copied, mut left) = (Vec::new(), Vec::new());
    for path in Git::at(&tree.path).call(ignored).paths()? {
        let from = tree.path.join(&path);
        match place_for(&tree.checkout, &path) {
            Ok(to) if to.symlink_metadata().is_err() && from.is_file() => {
                let copy = || {
                    to.parent().map(fs::create_dir_all).transpose()?;
                    let draft = files::draft(&to)?;
                    fs::copy(&from, draft.path())?;
                    Ok::<_, std::io::Error>(draft.persist_noclobber(&to)?)
                };
                copy().cannot(format!("write {}", to.display()))?;
                copied.push(path);
            }
            _ => left.push(path),
        }
    }
    Ok((copied, left))
}

/// The place for a fetched file, unless its path would lead out of `top`, or into git's own files.
pub fn place_for(top: &Path, path: &Path) -> Result<PathBuf> {
    let is_plain = |part: Component| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    let is_link = |dir: &Path| top.join(dir).is_symlink();
    match path.components().all(is_plain) && !path.ancestors().skip(1).any(is_link) {
        true => Ok(top.join(path)),
        false => Err(Error::failed(format!(
            "the fetched file {path:?} would be outside the job's folder"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fetched_file_stays_in_its_folder() {
        let dir = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/tmp", dir.path().join("link")).unwrap();
        let paths =
            ["out/a", "../a", "/a", "out/../../a", "link/a", ".GIT/config", "lib/.git/hooks/x"];
        let allowed: Vec<_> =
            paths.into_iter().filter(|path| place_for(dir.path(), path.as_ref()).is_ok()).collect();
        assert_eq!(allowed, ["out/a"]);
    }
}
