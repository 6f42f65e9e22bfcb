//! A project as one machine describes it to another, and how that is laid out there.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::lfs::{self, Pointer};
use crate::error::{Context, Result};
use crate::sys::files;
use crate::sys::git::Git;
use crate::worktree::snapshot::edits;

/// The settings that have travelled. The repository's own `config` includes this file.
const CONFIG: &str = "pi-bg-config";

/// A copy of that `config` as it was before any job had run, or after the set-up.
const FIRST_CONFIG: &str = "pi-bg-first-config";

/// What an earlier job may have left in `.git`, and the next must not find.
const TRANSIENT: [&str; 13] = [
    "refs/heads",
    "refs/tags",
    "refs/remotes",
    "refs/stash",
    "logs",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "shallow",
    "index.lock",
];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Project {
    /// See `Code::repository`.
    pub name: String,
    /// Its own, and then those inside it, each behind the one that it is in.
    pub repositories: Vec<Repository>,
    /// The paths in `.git` of LFS contents, and of the packs that a partial clone has downloaded.
    pub stored: Vec<PathBuf>,
    pub setup: Option<Setup>,
    /// The commit that the job's work is measured against.
    pub start: String,
}

/// The setting `worktree_setup`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub script: String,
    /// It changes with the project's dependencies, and the script then runs again.
    pub dependencies: String,
}

/// What the other machine has of a project.
#[derive(Default, Serialize, Deserialize)]
pub struct Stock {
    /// For each repository, the objects that the machine has, together with everything reachable
    /// from them.
    pub tips: Vec<Vec<String>>,
    /// The paths of `Project::stored` that the machine lacks.
    pub lacking: Vec<PathBuf>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Repository {
    /// From the project's top.
    pub path: PathBuf,
    pub is_submodule: bool,
    /// The full name of the branch that is checked out, and its commit. Either may be missing.
    pub branch: Option<String>,
    pub head: Option<String>,
    /// The trees of the index and of the files.
    pub staged: String,
    pub tree: String,
    /// Branches, tags and remote branches, each with its object or, if it is symbolic, its target.
    pub refs: Vec<(String, String)>,
    pub symbolic_refs: Vec<(String, String)>,
    pub config: Vec<(String, String)>,
    /// The contents of git's files of these names.
    pub exclude: String,
    pub shallow: String,
    pub sparse_checkout: Option<String>,
    /// The files that `git add --intent-to-add` has put in the index, and that `staged` so lacks.
    pub intended: Vec<PathBuf>,
    /// Untracked folders, which may be empty.
    pub folders: Vec<PathBuf>,
    /// The submodules that are not checked out.
    pub empty: Vec<PathBuf>,
    pub lfs: Vec<Pointer>,
}

/// Has every later job in this tree begin with the `config` that it has now.
pub(super) fn keep_config(top: &Path) -> Result<()> {
    let dir = top.join(".git");
    fs::copy(dir.join("config"), dir.join(FIRST_CONFIG)).map(drop).cannot("write to the cache")
}

impl Repository {
    pub fn tips(&self) -> Vec<String> {
        let own = [&self.tree, &self.staged].into_iter().chain(&self.head);
        own.chain(self.refs.iter().map(|(_, object)| object)).cloned().collect()
    }

    pub fn is_partial(&self) -> bool {
        self.config.iter().any(|(key, _)| key.ends_with(".promisor"))
    }

    pub fn object_format(&self) -> &str {
        if self.tree.len() > 40 { "--object-format=sha256" } else { "--object-format=sha1" }
    }

    /// Makes its folder below `top` the same as it is on the machine that has sent it, apart from
    /// ignored files. `store` is a bare repository that has all of its objects.
    pub fn lay_out(&self, top: &Path, store: &Path) -> Result<()> {
        let git = Git::at(top.join(&self.path));
        let dir = git.top.join(".git");
        if !dir.join(FIRST_CONFIG).exists() {
            let init = ["init", "--quiet", "--template=", self.object_format()];
            Git::at(top)
                .call(init)
                .env("GIT_DEFAULT_REF_FORMAT", "files")
                .args([&git.top])
                .run()?;
            git.call(["config", "include.path", CONFIG]).run()?;
            keep_config(&git.top)?;
        }
        self.write_git_files(&dir, store).cannot("write to the cache")?;

        let without_lfs = |args: &[&str]| git.call(args).env("GIT_LFS_SKIP_SMUDGE", "1");
        without_lfs(&["read-tree", "--no-recurse-submodules", "--reset", "-u", &self.tree])
            .run()?;
        git.call(["clean", "-ffdq"]).run()?;
        if let (Some(_), Some(head)) = (&self.sparse_checkout, &self.head) {
            // An uncommitted file is there even if it lies outside the cone.
            let edited = edits(&git, head, &self.tree)?.into_iter().filter(|it| it.status != 'D');
            without_lfs(&["checkout-index", "-f", "--ignore-skip-worktree-bits", "-z", "--stdin"])
                .paths_in(edited.map(|edit| edit.path))
                .run()?;
        }
        lfs::fill(&git, &self.lfs, store)?;
        if self.staged != self.tree {
            git.call(["read-tree", "--reset", &self.staged]).run()?;
        }
        if !self.intended.is_empty() {
            let add = ["add", "--intent-to-add", "--force", "--sparse"];
            let from_stdin = ["--pathspec-from-file=-", "--pathspec-file-nul"];
            let add = git.call(["--literal-pathspecs"]).args(add).args(from_stdin);
            add.paths_in(&self.intended).run()?;
        }
        for folder in &self.folders {
            fs::create_dir_all(git.top.join(folder)).cannot("create a folder")?;
        }
        for folder in self.empty.iter().map(|path| git.top.join(path)) {
            if folder.join(".git").exists() {
                fs::remove_dir_all(&folder)
                    .and_then(|()| fs::create_dir(&folder))
                    .cannot("empty a submodule")?;
            }
        }
        Ok(())
    }

    /// Writes the files directly, since a call of git for each would take longer than the rest of
    /// the launch.
    fn write_git_files(&self, dir: &Path, store: &Path) -> std::io::Result<()> {
        let write = |name: &str, text: &str| {
            let file = dir.join(name);
            files::with_dir(&file, || fs::write(&file, text))
        };
        for path in TRANSIENT.map(|name| dir.join(name)) {
            files::optional(if path.is_dir() {
                fs::remove_dir_all(path)
            } else {
                fs::remove_file(path)
            })?;
        }
        match &self.sparse_checkout {
            Some(patterns) => write("info/sparse-checkout", patterns)?,
            None => {
                // git would go on skipping the files that were outside the cone.
                if files::optional(fs::remove_file(dir.join("info/sparse-checkout")))?.is_some() {
                    files::discard(&dir.join("index"));
                }
            }
        }
        if !self.shallow.is_empty() {
            write("shallow", &self.shallow)?;
        }
        write("objects/info/alternates", &format!("{}\n", store.join("objects").display()))?;
        fs::copy(dir.join(FIRST_CONFIG), dir.join("config"))?;
        write("info/exclude", &self.exclude)?;
        let refs = self.refs.iter().map(|(name, object)| format!("{object} {name}\n"));
        write("packed-refs", &refs.collect::<String>())?;
        for (name, target) in &self.symbolic_refs {
            write(name, &format!("ref: {target}\n"))?;
        }
        let branch = self.branch.as_ref().map(|branch| format!("ref: {branch}"));
        write("HEAD", &(branch.or(self.head.clone()).unwrap_or_default() + "\n"))?;
        write(CONFIG, &self.config_file(store))
    }

    fn config_file(&self, store: &Path) -> String {
        let storage = store.join("lfs").display().to_string();
        // The remote account's own settings must not change the files.
        let mut config = vec![
            ("core.autocrlf", "false"),
            ("core.excludesfile", "/dev/null"),
            ("lfs.storage", &storage),
        ];
        if !self.lfs.is_empty() {
            config.extend(lfs::CONFIG);
        }
        config.extend(self.config.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        let quoted = |text: &str| {
            format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
        };
        let entry = |(key, value): (&str, &str)| {
            let (section, name) = key.rsplit_once('.').unwrap_or_default();
            let section = match section.split_once('.') {
                Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
                None => section.into(),
            };
            format!("[{section}]\n{name} = {}\n", quoted(value))
        };
        config.into_iter().map(entry).collect()
    }
}
