//! What every launch has in common.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::control::launch::Tether;
use crate::control::resolve::resolve_all;
use crate::control::{self, Caller};
use crate::error::{Error, Result};
use crate::job::worktree::Start;
use crate::job::{Plan, Record, name};
use crate::sys::files;
use crate::worktree;

/// The most that a script or a prompt may hold.
pub const MAX_WORK_BYTES: usize = 4 << 20;

#[derive(Clone, Default)]
pub struct Options {
    pub name: Option<String>,
    pub cwd: Option<PathBuf>,
    pub timeout: Option<Duration>,
    pub after: Vec<String>,
    pub keep_background: bool,
    pub worktree: Option<Start>,
}

pub struct Launched {
    pub record: Record,
    pub warnings: Vec<String>,
    pub tether: Tether,
}

impl Launched {
    pub(super) fn warned(mut self, warnings: Vec<String>) -> Self {
        self.warnings.extend(warnings);
        self.warnings.dedup();
        self
    }
}

impl Options {
    pub(super) fn directory(&self, caller: &Caller) -> Result<PathBuf> {
        directory(&caller.dir.join(files::expand_tilde(self.cwd.as_deref().unwrap_or("".as_ref()))))
    }

    /// Checks the options, and adds them to the part of a plan that is particular to its kind.
    pub(super) async fn complete(mut self, caller: &Caller, plan: Plan) -> Result<Plan> {
        check_text(plan.work())?;
        if self.timeout == Some(Duration::ZERO) {
            return Err(Error::refused("a timeout of 0 leaves the job no time")
                .hint("give a longer one, or leave it out"));
        }
        self.after.retain(|job| !job.is_empty());
        let cwd = self.directory(caller)?;
        let isolated =
            |from| worktree::plan(&cwd, from, &plan.own_files(), &caller.settings(&cwd)?);
        Ok(Plan {
            worktree: self.worktree.map(isolated).transpose()?,
            slug: name::choose_slug(self.name.as_deref(), plan.work())?,
            cwd,
            timeout_ms: self.timeout.map(|timeout| timeout.as_millis() as u64),
            after: resolve_all(caller, &self.after).await?,
            keep_background: self.keep_background,
            ..plan
        })
    }
}

pub async fn start(caller: &Caller, plan: Plan) -> Result<Launched> {
    let mut settings = caller.settings(&plan.origin())?;
    let mut warnings = std::mem::take(&mut settings.warnings);
    let members = plan.group.iter().flat_map(|group| &group.members).map(|member| &member.plan);
    for unmet in
        [&plan].into_iter().chain(members).flat_map(|plan| &plan.sensor_loop).flat_map(|l| &l.unmet)
    {
        if !warnings.contains(unmet) {
            warnings.push(unmet.clone());
        }
    }
    if plan.notify_on.is_some() && caller.parent.is_none() {
        warnings.push("the job has no parent, so nobody gets its notices".into());
    }
    if !plan.after.is_empty() && plan.worktree.as_ref().is_some_and(|tree| tree.branch.is_empty()) {
        warnings.push("its worktree is made now, without the work of the jobs before it".into());
    }
    let (record, tether) = control::launch::launch(caller, plan, settings).await?;
    Ok(Launched { record, warnings, tether })
}

pub fn too_long() -> Error {
    Error::refused("the job's text is over the limit of 4 MiB")
        .hint("save it as a file, and let the job read or run that")
}

pub(super) fn check_size(text: &str) -> Result<()> {
    if text.len() > MAX_WORK_BYTES { Err(too_long()) } else { Ok(()) }
}

fn check_text(work: &str) -> Result<()> {
    check_size(work)?;
    if work.contains('\0') {
        Err(Error::refused("the job's text has a NUL byte").hint("save it as plain UTF-8"))
    } else if work.trim().is_empty() {
        Err(Error::refused("there is nothing to run").hint(
            "say what the job is to do, as in bg_bash 'make test' or bg_task 'fix the build'",
        ))
    } else {
        Ok(())
    }
}

/// tmux would start a job somewhere else without a word, so the directory is checked here.
pub(super) fn directory(path: &Path) -> Result<PathBuf> {
    let refuse = |cause: String| {
        Error::refused(format!("cannot run in {path:?}: {cause}"))
            .hint("create the directory, or name another one")
    };
    // Going through `.` also proves that it is a directory and may be entered.
    let dir = path.canonicalize().and_then(|dir| dir.join(".").metadata().map(|_| dir));
    match dir.map_err(|cause| refuse(cause.to_string()))? {
        dir if dir.to_str().is_some() => Ok(dir),
        _ => Err(refuse("its path is not UTF-8".into())),
    }
}
