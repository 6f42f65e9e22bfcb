//! Running git. A call blocks for as long as git or one of its filters takes, so a wrapper makes it
//! inside `blocking::run`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{Mutex, PoisonError};

use super::blocking;
use crate::error::{Context, Error, Result};
use crate::text::one_line;

/// Lists, one a line, the repositories that a worker's `git` may not change.
pub const GUARDED: &str = "PI_BG_GUARD";

/// As set in a hook, these would point every call at the hook's repository.
pub const REPOSITORY_VARIABLES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
    "GIT_OBJECT_DIRECTORY",
    "GIT_SHALLOW_FILE",
];

/// The top of a working tree.
#[derive(Debug, Clone)]
pub struct Git {
    pub top: PathBuf,
    /// An index to use in place of the person's.
    index: Option<PathBuf>,
}

pub struct GitCommand {
    command: Command,
    input: Option<Vec<u8>>,
    /// For input or output that may be too large for memory.
    stdin: Option<File>,
    stdout: Option<File>,
    allowed_exit: i32,
}

/// How two commits merge.
pub enum Merged {
    Tree(String),
    Conflicts(Vec<String>),
}

/// Refuses a git that lacks something that pi-bg uses.
pub fn check_version() -> Result<()> {
    let said = Git::at("/").call(["version"]).text().map_err(|error| error.hint("install git"))?;
    let version = said.trim_start_matches("git version ");
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    if numbers[..] < [2, 38][..] {
        return Err(
            Error::refused(format!("git {version} is too old")).hint("install git 2.38 or later")
        );
    }
    Ok(())
}

impl Git {
    pub fn at(top: impl Into<PathBuf>) -> Self {
        Self { top: top.into(), index: None }
    }

    /// The working tree that `dir` is in.
    pub fn around(dir: &Path) -> Result<Self> {
        let top = Self::at(dir).look_up(&["--show-toplevel"]);
        top.map(Self::at).map_err(|error| {
            // It is a repository, but git distrusts its owner. Its message says what to do.
            if error.to_string().contains("safe.directory") {
                return error;
            }
            Error::refused(format!("{} is in no git checkout ({error})", dir.display()))
                .hint("worktrees and loops need one: run `git init` and commit")
        })
    }

    pub fn with_index(&self, index: &Path) -> Self {
        Self { index: Some(index.to_owned()), ..self.clone() }
    }

    pub fn call<A: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = A>) -> GitCommand {
        let mut command = Command::new("git");
        command.arg("-C").arg(&self.top).args(args).env_remove(GUARDED);
        REPOSITORY_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
        // Even `status` would otherwise rewrite the person's index.
        command
            .env("GIT_OPTIONAL_LOCKS", "0")
            .envs(self.index.iter().map(|i| ("GIT_INDEX_FILE", i)));
        GitCommand { command, input: None, stdin: None, stdout: None, allowed_exit: 0 }
    }

    /// Runs `rev-parse` for an answer that cannot change, and remembers it. Such questions would
    /// otherwise be a third of all the calls that a loop makes.
    fn look_up(&self, args: &[&str]) -> Result<String> {
        static ANSWERS: Mutex<BTreeMap<(PathBuf, PathBuf, String), String>> =
            Mutex::new(BTreeMap::new());
        let answers = || ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
        let ask = || self.call(["rev-parse"]).args(args).text();

        // Another worktree or repository may have taken this one's place.
        let Some(head) = self.head_file() else { return ask() };
        let question = (self.top.clone(), head, args.join(" "));
        if let Some(answer) = answers().get(&question) {
            return Ok(answer.clone());
        }
        let answer = ask()?;
        answers().insert(question, answer.clone());
        Ok(answer)
    }

    /// Nothing unless `top` really is the top of a working tree.
    fn head_file(&self) -> Option<PathBuf> {
        let mut dir = self.top.join(".git");
        if let Ok(link) = fs::read_to_string(&dir) {
            dir = self.top.join(link.strip_prefix("gitdir: ")?.trim_end());
        }
        dir.join("HEAD").canonicalize().ok()
    }

    fn path_of(&self, args: &[&str]) -> Result<PathBuf> {
        self.look_up(&[&["--path-format=absolute"], args].concat()).map(PathBuf::from)
    }

    /// The `.git` folder that all of the repository's worktrees share.
    pub fn common_dir(&self) -> Result<PathBuf> {
        self.path_of(&["--git-common-dir"])
    }

    /// Not for `hooks`, whose place is a setting and so may change.
    pub fn git_path(&self, name: &str) -> Result<PathBuf> {
        match &self.index {
            Some(index) if name == "index" => Ok(index.clone()),
            _ => self.path_of(&["--git-path", name]),
        }
    }

    /// pi-bg's folder in that.
    pub fn own_dir(&self) -> Result<PathBuf> {
        Ok(self.common_dir()?.join("pi-bg"))
    }

    /// This working tree's own part of `.git`.
    pub fn git_dir(&self) -> Result<PathBuf> {
        self.path_of(&["--git-dir"])
    }

    pub fn commit_of(&self, revision: &str) -> Option<String> {
        let revision = format!("{revision}^{{commit}}");
        self.call(["rev-parse", "--quiet", "--verify", "--end-of-options", &revision]).text().ok()
    }

    pub fn tree_of(&self, commit: &str) -> Result<String> {
        let tree = format!("{commit}^{{tree}}");
        let is_hash = commit.len() >= 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_hash { self.look_up(&[&tree]) } else { self.call(["rev-parse", &tree]).text() }
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.call(["merge-base", "--is-ancestor", older, newer]).run().is_ok()
    }

    pub fn commit_tree(&self, tree: &str, parents: &[&str], message: &str) -> GitCommand {
        let parents = parents.iter().flat_map(|parent| ["-p", parent]);
        self.call(["commit-tree", tree]).args(parents).input(message)
    }

    /// A commit for pi-bg's own use, which needs no identity of the person's.
    pub fn keep(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let roles = ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"];
        let call = self.commit_tree(tree, parents, message);
        roles.iter().fold(call, |call, role| call.env(&format!("GIT_{role}"), "pi-bg")).text()
    }

    /// Keeps a commit for good, under a new ref that is no branch. Returns the ref.
    pub fn pin(&self, name: &str, commit: &str) -> Result<String> {
        let numbered = (2..).map(|number| format!("refs/pi-bg/{name}-{number}"));
        let mut names = [format!("refs/pi-bg/{name}")].into_iter().chain(numbered);
        let free = names.find(|name| self.commit_of(name).is_none()).expect("some name is free");
        self.call(["update-ref", &free, commit, ""]).text().map(|_| free)
    }

    /// Merges in memory.
    pub fn merge(&self, ours: &str, theirs: &str) -> Result<Merged> {
        let (tree, conflicts) = self.merge_with_markers(ours, theirs)?;
        Ok(if conflicts.is_empty() { Merged::Tree(tree) } else { Merged::Conflicts(conflicts) })
    }

    /// The merged tree, and the files that conflict in it.
    pub fn merge_with_markers(&self, ours: &str, theirs: &str) -> Result<(String, Vec<String>)> {
        let args =
            ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs];
        let output = self.call(args).output()?;
        let mut fields =
            fields(&output.stdout).map(|field| String::from_utf8_lossy(field).into_owned());
        match (output.status.code(), fields.next()) {
            (Some(0), Some(tree)) => Ok((tree, Vec::new())),
            (Some(1), Some(tree)) => {
                let mut files: Vec<_> = fields.collect();
                // git names no file for some conflicts, such as a folder that was split in two.
                if files.is_empty() {
                    files.push("a renamed folder".into());
                }
                Ok((tree, files))
            }
            _ => Err(failure(&output).hint("merging needs git 2.38 or later")),
        }
    }

    /// Makes on the tree `onto` the changes that lead from the tree `from` to the tree `to`.
    pub fn replay(&self, from: &str, to: &str, onto: &str) -> Result<Merged> {
        // Commits that have no other history, because git takes a merge base only from 2.40 on.
        let base = self.keep(from, &[], "base")?;
        self.merge(&self.keep(onto, &[&base], "ours")?, &self.keep(to, &[&base], "theirs")?)
    }
}

impl GitCommand {
    pub fn args<A: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = A>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { input: Some(bytes.into()), ..self }
    }

    pub fn reading(self, file: File) -> Self {
        Self { stdin: Some(file), ..self }
    }

    pub fn writing(self, file: File) -> Self {
        Self { stdout: Some(file), ..self }
    }

    /// Takes this exit code for a success too.
    pub fn allow_exit(self, allowed_exit: i32) -> Self {
        Self { allowed_exit, ..self }
    }

    /// Paths as input for `-z --stdin`.
    pub fn paths_in(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let ended =
            paths.into_iter().flat_map(|p| [p.as_ref().as_os_str().as_bytes(), b"\0"].concat());
        self.input(ended.collect::<Vec<_>>())
    }

    /// All that git has printed, whatever its exit code.
    pub fn output(self) -> Result<Output> {
        let Self { mut command, input, stdin, stdout, .. } = self;
        // Through a file, since a pipe could fill up while git waits for us to read.
        let as_file = |bytes: Vec<u8>| {
            let mut file = tempfile::tempfile()?;
            file.write_all(&bytes).and_then(|()| file.rewind()).map(|()| Stdio::from(file))
        };
        let stdin = input.map_or(Ok(stdin.map_or(Stdio::null(), Stdio::from)), as_file);
        let stdout = stdout.map_or(Stdio::piped(), Stdio::from);
        stdin.and_then(|stdin| blocking::output_to(command.stdin(stdin), stdout)).cannot("run git")
    }

    pub fn bytes(self) -> Result<Vec<u8>> {
        let allowed = [Some(0), Some(self.allowed_exit)];
        match self.output()? {
            output if allowed.contains(&output.status.code()) => Ok(output.stdout),
            output => Err(failure(&output)),
        }
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end_matches('\n').to_owned())
    }

    pub fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    /// The output of a call with `-z`.
    pub fn paths(self) -> Result<Vec<PathBuf>> {
        Ok(fields(&self.bytes()?).map(|path| OsStr::from_bytes(path).into()).collect())
    }
}

fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

fn failure(output: &Output) -> Error {
    Error::failed(format!("git says: {}", one_line(&String::from_utf8_lossy(&output.stderr), 1000)))
        .hint("fix that, and try again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_not_remembered_past_its_worktree() {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        let tree = Git::at(top.join("tree"));
        for name in ["first", "second"] {
            Git::at(&top).call(["init", name]).run().unwrap();
            let repository = Git::at(top.join(name));
            let empty = repository.call(["write-tree"]).text().unwrap();
            let commit = repository.keep(&empty, &[], "empty").unwrap();
            repository.call(["worktree", "add", "../tree", &commit]).run().unwrap();
            assert_eq!(tree.common_dir().unwrap(), repository.top.join(".git"));

            fs::remove_dir_all(repository.top.join(".git/worktrees")).unwrap();
            assert!(tree.common_dir().is_err());
            fs::remove_dir_all(&tree.top).unwrap();
        }
    }
}
