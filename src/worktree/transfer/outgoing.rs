//! Reading the project that a job takes along, and choosing what of it has to travel.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::fetched::{self, RETURNED};
use super::repository::{Project, Repository, Stock};
use super::shipment::Shipment;
use super::{lfs, paths, returning, secrets};
use crate::error::{Context, Error, OrLog, Result};
use crate::job::machine::Code;
use crate::job::name::ascii_slug;
use crate::job::{Name, Worktree};
use crate::sys::files;
use crate::sys::git::Git;
use crate::worktree::create::is_agents_branch;
use crate::worktree::land::check_idle;
use crate::worktree::snapshot::{self, Snapshots};

/// The settings that change what git shows or writes, and that mean the same on any machine.
const SHARED_CONFIG: &str = concat!(
    r"^(core\.(autocrlf|eol|abbrev|sparsecheckout|sparsecheckoutcone)|user\.(name|email)",
    r"|remote\..*\.(url|fetch|promisor|partialclonefilter)|branch\..*\.(remote|merge)",
    r"|submodule\..*\.(url|active))$"
);
const EXCLUDES: &str = "core.excludesfile";

/// The most held-back files that a job's record names.
const MAX_NAMED: usize = 20;

/// Where a job's files come from.
pub enum Origin {
    /// The working tree around a directory, as it is now.
    Files(PathBuf),
    /// A commit of the repository around it.
    Commit(PathBuf, String),
    /// A worktree, which the job's changes go back into.
    Worktree(Box<Worktree>),
}

#[derive(Default)]
pub struct Outgoing {
    /// `None` for a job that takes no project along.
    pub project: Option<Project>,
    top: PathBuf,
    /// For each of `Project::stored`, where it is here.
    stored: BTreeMap<PathBuf, PathBuf>,
    held: Vec<PathBuf>,
    /// The files that were asked for and that git does not carry: their paths from the job's
    /// directory, and where they are.
    extras: Vec<(PathBuf, PathBuf)>,
}

fn sent_ref(job: &Name) -> String {
    format!("refs/pi-bg-sent/{job}")
}

/// Once the job has no more need of its snapshot.
pub fn forget(code: &Code, job: &Name) {
    let remove = returning::home(code).call(["update-ref", "-d", &sent_ref(job)]);
    remove.run().or_log("remove a snapshot's ref");
}

impl Outgoing {
    /// Returns what the job's record must know of the snapshot.
    pub fn read_project(&mut self, origin: Origin, job: &Name) -> Result<Code> {
        let (git, commit, worktree) = match origin {
            Origin::Files(dir) => (Git::around(&dir)?, None, None),
            Origin::Commit(dir, commit) => (Git::around(&dir)?, Some(commit), None),
            Origin::Worktree(tree) => (Git::at(&tree.path), None, Some(*tree)),
        };
        self.top = git.top.clone();
        let provided = worktree.iter().flat_map(|tree| tree.provided.clone()).collect();
        let repositories = self.read(PathBuf::new(), commit, provided)?;
        let Repository { head, tree, .. } = repositories[0].clone();
        let base = match &head {
            Some(head) if git.tree_of(head)? == tree => head.clone(),
            _ => git.keep(&tree, head.as_deref().as_slice(), "Uncommitted changes")?,
        };
        git.call(["update-ref", &sent_ref(job), &base]).run()?;

        let common_dir = git.common_dir()?;
        let folder = common_dir.iter().rfind(|name| *name != ".git").unwrap_or_default();
        let key = files::key(&common_dir.to_string_lossy());
        let name = format!("{}-{key:.8}", ascii_slug(&folder.to_string_lossy()));
        self.project = Some(Project {
            name: name.clone(),
            repositories,
            stored: self.stored.keys().cloned().collect(),
            setup: None,
            start: worktree.as_ref().map_or(Ok(base.clone()), |it| self.start_of(&git, it))?,
        });
        Ok(Code {
            checkout: git.top,
            repository: name,
            common_dir,
            held: Vec::new(),
            head: head.unwrap_or(base.clone()),
            base,
            tree,
        })
    }

    /// The worktree's base, without the held files that it may have been given as uncommitted work.
    fn start_of(&self, git: &Git, tree: &Worktree) -> Result<String> {
        if tree.base == tree.head {
            return Ok(tree.base.clone());
        }
        let is_held = |path: &Path| {
            self.held.iter().any(|held| held == path) || secrets::is_named_secret(path)
        };
        let (without, _) =
            Snapshots::new(git, Vec::new())?.reverted(&tree.head, &tree.base, is_held)?;
        git.keep(&without, &[&tree.head], "Uncommitted changes")
    }

    /// The repository at `path`, and those inside it. With a `commit`, only what that has.
    fn read(
        &mut self,
        path: PathBuf,
        commit: Option<String>,
        left_out: Vec<PathBuf>,
    ) -> Result<Vec<Repository>> {
        let git = Git::at(self.top.join(&path));
        let mut own = Repository { path, ..Repository::default() };
        let mut nested = Vec::new();
        if let Some(commit) = &commit {
            own.head = Some(commit.clone());
            own.tree = git.tree_of(commit)?;
            own.staged = own.tree.clone();
        } else {
            own.branch = git.call(["symbolic-ref", "--quiet", "HEAD"]).text().ok();
            own.head = git.commit_of("HEAD");
            let mut snapshots = Snapshots::new(&git, left_out)?;
            let unsettled = |why: Error| {
                Error::refused(format!("{why}, which another machine cannot share"))
                    .hint("finish that first, or send a commit with --base")
            };
            check_idle(&git).map_err(unsettled)?;
            let conflicts = || unsettled(Error::failed("git's index has conflicts"));
            own.staged = snapshots.staged().ok_or_else(conflicts)?;
            let returned = match git.top.join(".git").is_file() {
                true => fetched::noted(&git, RETURNED)?.unwrap_or_default(),
                false => BTreeSet::new(),
            };
            let held = secrets::hold_back(&mut snapshots, &returned)?;
            self.held.extend(held.iter().map(|path| own.path.join(path)));
            own.tree = snapshots.take()?;
            own.folders = untracked_folders(&git)?;
            let untracked = HashSet::<_>::from_iter(snapshot::untracked(&git)?);
            if own.staged != own.tree {
                let mut new = snapshot::edits(&git, &own.staged, &own.tree)?;
                new.retain(|edit| edit.status == 'A' && !untracked.contains(&edit.path));
                own.intended = new.into_iter().map(|edit| edit.path).collect();
            }
            nested.extend(untracked.into_iter().filter(|path| snapshot::is_repository(path)));
        }
        read_refs(&git, &mut own)?;
        self.read_settings(&git, &mut own)?;

        let mut inner = Vec::new();
        for (path, recorded) in submodules(&git, &own.tree)? {
            if git.top.join(&path).join(".git").exists() {
                let commit = commit.is_some().then_some(recorded);
                let read = self.read(own.path.join(&path), commit, Vec::new());
                let mut all = read.map_err(|error| error.at(path.display()))?;
                all[0].is_submodule = true;
                inner.extend(all);
            } else {
                own.empty.push(path);
            }
        }
        for path in nested {
            inner.extend(self.read(
                own.path.join(path).components().collect(),
                None,
                Vec::new(),
            )?);
        }
        inner.insert(0, own);
        Ok(inner)
    }

    fn read_settings(&mut self, git: &Git, own: &mut Repository) -> Result<()> {
        let wanted = format!(r"{SHARED_CONFIG}|^{EXCLUDES}$|^filter\..*\.(smudge|process)$");
        let entries = git.call(["config", "-z", "--get-regexp", &wanted]).allow_exit(1).text()?;
        let mut excludes = files::dir_from("XDG_CONFIG_HOME", "~/.config").join("git/ignore");
        let mut filters = Vec::new();
        let mut is_sparse = false;
        for entry in entries.split_terminator('\0') {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            if key == EXCLUDES {
                excludes = files::expand_tilde(value.as_ref());
            } else if let Some((name, _)) =
                key.strip_prefix("filter.").and_then(|it| it.rsplit_once('.'))
            {
                // Such a filter only strips what git stores, and leaves nothing to put back.
                filters.extend((value != "cat").then_some(name));
            } else {
                own.config.push((key.into(), without_password(value)));
            }
            if key == "core.sparsecheckout" {
                is_sparse = !["false", "no", "off", "0"].contains(&value);
            }
        }
        let common = git.common_dir()?;
        let text = |file: PathBuf| fs::read_to_string(file).unwrap_or_default();
        own.exclude = [excludes, common.join("info/exclude")].map(text).join("\n");
        own.shallow = text(common.join("shallow"));
        if is_sparse {
            own.sparse_checkout = Some(text(git.git_path("info/sparse-checkout")?));
        }
        if own.is_partial() {
            self.add_downloaded_packs(&common)?;
        }
        filters.dedup();
        if filters.is_empty() { Ok(()) } else { self.read_filtered(git, own, &filters) }
    }

    /// git counts the objects that these packs name as promised, and does not miss them.
    fn add_downloaded_packs(&mut self, common: &Path) -> Result<()> {
        let dir = Path::new("objects/pack");
        for name in files::names_in(&common.join(dir)).cannot("list git's packs")? {
            if name.ends_with(".promisor") {
                for extension in ["pack", "idx", "promisor"] {
                    let path = dir.join(&name).with_extension(extension);
                    self.stored.insert(path.clone(), common.join(path));
                }
            }
        }
        Ok(())
    }

    fn read_filtered(&mut self, git: &Git, own: &mut Repository, filters: &[&str]) -> Result<()> {
        let scratch =
            files::private_temp_dir("pi-bg-index-").cannot("create a temporary directory")?;
        let git = git.with_index(&scratch.path().join("index"));
        git.call(["read-tree", &own.tree]).run()?;
        for filter in filters.iter().filter(|filter| **filter != "lfs") {
            let those = git.call(["ls-files", "-z", "--", &format!(":(attr:filter={filter})")]);
            if let Some(first) = those.paths()?.first() {
                let first = own.path.join(first).display().to_string();
                return Err(Error::refused(format!(
                    "{first} would not be the same on another machine, which lacks the git filter {filter}"
                ))
                .hint("run the job here; or start it outside the repository, with --cwd naming a clone on that machine"));
            }
        }
        if filters.contains(&"lfs") {
            own.lfs = lfs::pointers(&git)?;
            let storage = lfs::storage(&git)?;
            let all = own.lfs.iter().map(|it| (it.stored(), storage.join(it.below_storage())));
            self.stored.extend(all.filter(|(_, file)| file.is_file()));
        }
        Ok(())
    }

    /// Adds the files in `dir` that `--send` names. `subdir` is its path in the project.
    pub fn add_extras(&mut self, dir: &Path, subdir: &Path, globs: &[String]) -> Result<()> {
        if globs.is_empty() {
            return Ok(());
        }
        let mut carried = HashSet::new();
        for repository in self.project.iter().flat_map(|project| &project.repositories) {
            let git = Git::at(self.top.join(&repository.path));
            let all = git.call(["ls-tree", "-rz", "--name-only", &repository.tree]).paths()?;
            carried.extend(all.iter().map(|path| repository.path.join(path)));
        }
        for glob in globs {
            let found = paths::matching(dir, std::slice::from_ref(glob))?;
            if found.is_empty() {
                return Err(Error::refused(format!("no file matches {glob:?}"))
                    .hint("--send takes a pattern relative to the job's directory"));
            }
            for path in found.into_iter().filter(|path| !carried.contains(&subdir.join(path))) {
                self.held.retain(|held| *held != subdir.join(&path));
                self.extras.push((path.clone(), dir.join(path)));
            }
        }
        Ok(())
    }

    /// The first of the untracked files that stay here.
    pub fn held(&self) -> Vec<PathBuf> {
        self.held.iter().take(MAX_NAMED).cloned().collect()
    }

    pub fn shipment(&self, theirs: &Stock) -> Result<Shipment> {
        let mut shipment = Shipment::default();
        for (path, file) in &self.extras {
            shipment.add_file(path, file.clone());
        }
        let Some(project) = &self.project else { return Ok(shipment) };
        for (path, file) in theirs.lacking.iter().filter_map(|it| self.stored.get_key_value(it)) {
            shipment.add_stored(path, file.clone());
        }
        for (at, (repository, theirs)) in project.repositories.iter().zip(&theirs.tips).enumerate()
        {
            let mut wanted = repository.tips();
            wanted.extend((at == 0).then(|| project.start.clone()));
            let git = Git::at(self.top.join(&repository.path));
            shipment.add_pack(&git, &wanted, theirs, repository.is_partial())?;
        }
        Ok(shipment)
    }
}

fn read_refs(git: &Git, own: &mut Repository) -> Result<()> {
    let format = "--format=%(refname) %(objectname) %(symref)";
    let all =
        git.call(["for-each-ref", format, "refs/heads", "refs/remotes", "refs/tags"]).text()?;
    // Other jobs' branches may begin at a snapshot of uncommitted files.
    let is_another_jobs = |name: &str| {
        own.branch.as_deref() != Some(name)
            && name.strip_prefix("refs/heads/").is_some_and(|it| is_agents_branch(git, it))
    };
    for line in all.lines() {
        match Vec::from_iter(line.split(' '))[..] {
            [name, ..] if is_another_jobs(name) => {}
            [name, object, ""] => own.refs.push((name.into(), object.into())),
            [name, _, target] => own.symbolic_refs.push((name.into(), target.into())),
            _ => {}
        }
    }
    Ok(())
}

/// No tree holds a folder that has no files, or only ignored ones.
fn untracked_folders(git: &Git) -> Result<Vec<PathBuf>> {
    let list = ["ls-files", "-z", "--others", "--directory", "--exclude-standard"];
    let mut folders = git.call(list).paths()?;
    folders.retain(|path| git.top.join(path).symlink_metadata().is_ok_and(|it| it.is_dir()));
    for top in folders.clone() {
        let below = WalkDir::new(git.top.join(top)).min_depth(1).into_iter().flatten();
        let only_folders = below.map(|it| it.file_type().is_dir().then(|| it.into_path()));
        let below = only_folders.collect::<Option<Vec<_>>>().unwrap_or_default();
        folders.extend(crate::worktree::relative(&git.top, &below));
    }
    Ok(folders)
}

/// Their paths, and the commits that the tree names.
fn submodules(git: &Git, tree: &str) -> Result<Vec<(PathBuf, String)>> {
    let entries = git.call(["ls-tree", "-rdz", tree]).text()?;
    let links =
        entries.split('\0').filter_map(|it| it.strip_prefix("160000 commit ")?.split_once('\t'));
    Ok(links.map(|(commit, path)| (path.into(), commit.into())).collect())
}

/// A remote's address may have a token in it.
fn without_password(value: &str) -> String {
    let Some((scheme @ ("http" | "https"), rest)) = value.split_once("://") else {
        return value.into();
    };
    let host_end = rest.find('/').unwrap_or(rest.len());
    let host_start = rest[..host_end].rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host_start..])
}
