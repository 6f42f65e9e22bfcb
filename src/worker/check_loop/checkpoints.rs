//! Taking back an iteration's edits, in a way that loses none of them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::error::Result;
use crate::job::check_loop::Fate;
use crate::job::check_loop::scope::Scope;
use crate::job::worktree::Change;
use crate::job::{Name, Record};
use crate::store::Store;
use crate::sys::files;
use crate::sys::git::Git;
use crate::text::listed;
use crate::worktree::{self, LargeFiles, Snapshots};

/// Reverting `.gitignore` can bring more files into view, and someone may be writing meanwhile.
const PASSES: usize = 4;

pub struct Checkpoints {
    store: Store,
    job: Record,
    pub git: Git,
    snapshots: Snapshots,
    /// The manifest and the like, which are the person's to edit while the loop runs.
    own_files: Vec<PathBuf>,
    scope: Option<Scope>,
    large: LargeFiles,
    /// Git trees: from the loop's start, from when it was last proven better, and from this
    /// iteration's start.
    first: String,
    proven: String,
    before: String,
    /// The files that undecided iterations have changed since `proven`.
    unproven: BTreeSet<PathBuf>,
    pub unprotected: Vec<PathBuf>,
    pub rescued: Vec<PathBuf>,
    /// The commit of what this iteration has taken back, and its ref.
    saved: Option<(String, String)>,
}

impl Checkpoints {
    pub fn new(store: Store, job: Record, scope: Option<Scope>) -> Result<Self> {
        let git = Git::around(&job.workspace.cwd)?;
        let own_files = worktree::relative(&git.top, &job.plan.kind.own_files());
        let provided = job.workspace.worktree.iter().flat_map(|tree| tree.provided.clone());
        let mut snapshots = Snapshots::new(&git, provided.chain(own_files.clone()).collect())?;
        let large = LargeFiles::leave_out(&mut snapshots, job.workspace.worktree.is_none())?;
        let first = snapshots.take()?;
        Ok(Self {
            store,
            job,
            git,
            snapshots,
            own_files,
            scope,
            large,
            unproven: BTreeSet::new(),
            unprotected: Vec::new(),
            rescued: Vec::new(),
            proven: first.clone(),
            before: first.clone(),
            first,
            saved: None,
        })
    }

    pub fn begin(&mut self) -> Result<()> {
        self.snapshots.leave_out_ignored()?;
        self.before = self.take()?;
        self.saved = None;
        self.unprotected = Default::default();
        self.rescued = Default::default();
        self.snapshots.keep_unfiltered()?;
        if self.unproven.is_empty() {
            self.proven = self.before.clone();
        }
        let left_out = self.snapshots.left_out.iter().map(|path| path.to_string_lossy());
        let proven = json!([self.proven, left_out.clone().collect::<Vec<_>>()]).to_string();
        files::replace(&self.proven_file(&self.job.name), proven.as_bytes())
            .map_err(self.store.cannot("write a checkpoint"))?;
        let state = json!([self.before, left_out.collect::<Vec<_>>()]).to_string();
        files::replace(&self.unchecked(&self.job.name), state.as_bytes())
            .map_err(self.store.cannot("write a checkpoint"))
    }

    /// For a loop in place, whose work is measured against the files that it found, or else against
    /// those of the `given` commit.
    pub fn commit_first(&mut self, given: Option<String>) -> Result<String> {
        let mut first = self.first.clone();
        if let Some(given) = given {
            let is_left_out =
                |path: &Path| self.snapshots.left_out.iter().any(|it| path.starts_with(it));
            (first, _) = self.snapshots.reverted(&self.first, &given, is_left_out)?;
        }
        let head = self.git.commit_of("HEAD");
        self.git.keep(&first, head.as_deref().as_slice(), "The start of the loop")
    }

    pub fn take(&mut self) -> Result<String> {
        let trees = &mut [&mut self.first, &mut self.proven, &mut self.before];
        self.unprotected.extend(self.large.catch_up(&mut self.snapshots, trees)?);
        self.snapshots.take()
    }

    /// Describes the last proven checkpoint, until a newer one has been reached.
    fn proven_file(&self, job: &Name) -> PathBuf {
        self.store.job_dir(job).join("proven.json")
    }

    /// Goes back to where an interrupted job was last proven, and says so. In place, the edits since
    /// then may be anyone's, and stay.
    pub fn recover(&mut self, job: &Name) -> Result<Option<String>> {
        if self.job.workspace.worktree.is_none() {
            return Ok(None);
        }
        let Ok((proven, left_out)) = files::read_json::<(_, Vec<_>)>(&self.proven_file(job)) else {
            return Ok(None);
        };
        self.snapshots.left_out.extend(left_out);
        self.before = proven;
        self.saved = None;
        self.take_back(0, |_| true)?;
        Ok(self.saved().map(|saved| {
            format!("back to the last checkpoint; the edits since then are saved as {saved}")
        }))
    }

    /// Describes the start of an iteration, for as long as its scope has not been enforced.
    fn unchecked(&self, job: &Name) -> PathBuf {
        self.store.job_dir(job).join("unchecked.json")
    }

    /// Enforces the scope on an iteration of `job` that was interrupted. Otherwise a restart would
    /// accept an edited test as the original. Returns a description of what it did.
    pub fn catch_up(&mut self, job: &Name) -> Result<Option<String>> {
        let Ok((before, left_out)) = files::read_json::<(_, Vec<_>)>(&self.unchecked(job)) else {
            return Ok(None);
        };
        self.snapshots.left_out.extend(left_out);
        self.before = before;
        self.saved = None;
        let reverted = self.enforce_scope(0)?;
        files::discard(&self.unchecked(job));
        self.first = self.snapshots.take()?;
        let reverted: Vec<_> = reverted.iter().map(|path| path.display()).collect();
        Ok(self.saved().map(|saved| {
            format!("Reverted as out of scope: {}; saved as {saved}.", listed(&reverted))
        }))
    }

    pub fn saved(&self) -> Option<String> {
        self.saved.as_ref().map(|(_, name)| name.clone())
    }

    /// What has changed since the loop began.
    pub fn all_changes(&mut self) -> Result<Vec<Change>> {
        let now = self.take()?;
        worktree::changes(&self.git, &self.first, &now)
    }

    /// The files that have changed in this iteration.
    pub fn edited(&mut self) -> Result<Vec<PathBuf>> {
        let now = self.take()?;
        Ok(self.snapshots.reverted(&self.before, &now, |path| !self.is_own(path))?.1)
    }

    pub fn enforce_scope(&mut self, iteration: u32) -> Result<Vec<PathBuf>> {
        let scope = self.scope.clone();
        let checklist = self.checklist();
        if scope.is_none() && checklist.is_none() {
            return Ok(Vec::new());
        }
        let dir =
            self.job.workspace.cwd.strip_prefix(&self.git.top).unwrap_or(Path::new("")).to_owned();
        let reverted = self.take_back(iteration, |path| {
            let allows = |scope: &Scope| path.strip_prefix(&dir).is_ok_and(|it| scope.allows(it));
            checklist.as_deref() == Some(path) || !scope.as_ref().is_none_or(allows)
        })?;
        files::discard(&self.unchecked(&self.job.name));
        Ok(reverted)
    }

    /// A backlog's file, from the top of the tree. Items that each ticked their own box would conflict.
    fn checklist(&self) -> Option<PathBuf> {
        let file = self.job.plan.kind.check_loop()?.checklist.as_ref()?;
        Some(file.strip_prefix(&self.job.workspace.worktree.as_ref()?.checkout).ok()?.to_owned())
    }

    /// Keeps or rolls back the iteration's edits, according to their fate.
    pub fn settle(&mut self, iteration: u32, fate: Fate, edited: Vec<PathBuf>) -> Result<()> {
        match fate {
            Fate::Green | Fate::Kept => {
                self.unproven.clear();
                files::discard(&self.proven_file(&self.job.name));
            }
            Fate::Undecided | Fate::Bent | Fate::GaveUp => self.unproven.extend(edited),
            Fate::RolledBack => self.roll_back(iteration, edited.into_iter().collect())?,
            Fate::Unchanged => {}
        }
        Ok(())
    }

    /// Goes back to the last proven checkpoint. Returns the ref that holds what came after it.
    pub fn retreat(&mut self, iteration: u32) -> Result<Option<String>> {
        if self.unproven.is_empty() {
            return Ok(None);
        }
        self.before = self.proven.clone();
        self.saved = None;
        let unproven = std::mem::take(&mut self.unproven);
        self.roll_back(iteration, unproven).map(|()| self.saved())
    }

    /// In a tree that others use too, only the agents' own edits are taken back.
    fn roll_back(&mut self, iteration: u32, edited: BTreeSet<PathBuf>) -> Result<()> {
        let is_ours = self.job.workspace.worktree.is_some();
        self.take_back(iteration, |path| is_ours || edited.contains(path)).map(drop)
    }

    fn is_own(&self, path: &Path) -> bool {
        self.own_files.iter().any(|own| own == path)
    }

    fn take_back(
        &mut self,
        iteration: u32,
        chosen: impl Fn(&Path) -> bool,
    ) -> Result<Vec<PathBuf>> {
        let mut taken = Vec::new();
        let mut switched = Ok(());
        for _ in 0..PASSES {
            let now = self.take()?;
            let (to, paths) =
                self.snapshots.reverted(&self.before, &now, |p| chosen(p) && !self.is_own(p))?;
            if paths.is_empty() {
                return Ok(taken);
            }
            self.save(iteration, &now)?;
            switched = self.snapshots.switch(&now, &to).map(|rescued| {
                taken.extend(paths);
                self.rescued.extend(rescued);
            });
        }
        switched.map(|()| taken)
    }

    /// Saves everything that was reverted in an iteration as one commit, on top of the earlier
    /// state.
    fn save(&mut self, iteration: u32, now: &str) -> Result<()> {
        let git = &self.git;
        let message = format!("Iteration {iteration} of {}", self.job.name);
        let base = git.keep(&self.before, &[], "Before the iteration")?;
        self.saved = Some(match self.saved.take() {
            None => {
                let commit = git.keep(now, &[&base], &message)?;
                (commit.clone(), git.pin(&format!("{}/{iteration}", self.job.name), &commit)?)
            }
            Some((earlier, name)) => {
                // A file that is back as it was has been taken back, and stays as it was saved.
                let since = self.snapshots.reverted(&self.before, now, |_| true)?.1;
                let (tree, _) = self
                    .snapshots
                    .reverted(&earlier, now, |path| !since.iter().any(|p| p == path))?;
                let commit = git.keep(&tree, &[&base, &earlier], &message)?;
                git.call(["update-ref", &name, &commit]).run()?;
                (commit, name)
            }
        });
        Ok(())
    }
}
