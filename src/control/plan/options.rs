//! Checking the options that every launch has, its text and its directory.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::naming;
use super::request::{Options, Span};
use crate::control::Caller;
use crate::control::resolve::resolve_all;
use crate::error::{Error, Result};
use crate::job::worktree::Start;
use crate::job::{Kind, Plan, name, pool};
use crate::sys::files;
use crate::worktree;

/// The most that a script or a prompt may hold.
pub const MAX_WORK_BYTES: usize = 4 << 20;

impl Options {
    pub fn directory(&self, caller: &Caller) -> Result<PathBuf> {
        directory(&caller.dir.join(files::expand_tilde(self.cwd.as_deref().unwrap_or("".as_ref()))))
    }

    /// The options for a job that continues an old one. The `given` ones override the old ones.
    pub fn resuming(old: &Plan, given: Self) -> Self {
        let name = given.name.filter(|name| !name.is_empty());
        let needs = old.needs.iter().map(|(pool, count)| format!("{pool}={count}"));
        Self {
            name: name.or(old.label.clone()).or(Some(old.slug.clone())),
            cwd: Some(old.dir.clone()),
            timeout: given.timeout.or(old.timeout.map(Into::into)),
            keep_background: given.keep_background || old.keep_background,
            needs: needs.chain(given.needs).collect(),
            ..given
        }
    }

    /// Checks the options, and makes a plan of them and the work.
    pub async fn complete(mut self, caller: &Caller, kind: Kind) -> Result<Plan> {
        check_text(kind.work().text())?;
        let timeout = Span::parse(&self.timeout)?;
        if timeout == Some(Duration::ZERO) {
            return Err(Error::refused("a timeout of 0 leaves the job no time")
                .hint("give a longer one, or leave it out"));
        }
        for jobs in [&mut self.after, &mut self.after_any, &mut self.after_match] {
            jobs.retain(|job| !job.is_empty());
        }
        let dir = self.directory(caller)?;
        let after_match = resolve_all(caller, &self.after_match).await?;
        for job in &after_match {
            if caller.store.require(job)?.plan.kind.notify_on().is_none() {
                return Err(Error::refused(format!("{job} has no pattern to match"))
                    .hint("start it with --notify-on"));
            }
        }
        let command = if caller.plans_for_remote {
            None
        } else {
            kind.work().label(Some(kind.work().text()), None)
        };
        let isolated =
            |from| worktree::plan(&dir, from, &kind.own_files(), &caller.settings(&dir)?);
        let mut isolation = self.start().map(isolated).transpose()?;
        let waits =
            [&self.after, &self.after_any, &self.after_match].iter().any(|it| !it.is_empty());
        if waits && let (Some(isolation), Some(revision)) = (&mut isolation, &self.base) {
            // Resolve the revision later, since the jobs that this one waits for may move the
            // branch.
            isolation.from = Start::Base(revision.clone());
        }
        let slug = match self.name.as_deref() {
            None | Some("") => naming::slug(caller, kind.work()),
            given => name::choose_slug(given, "")?,
        };
        Ok(Plan {
            isolation,
            slug,
            label: self.name.as_deref().and_then(name::label),
            timeout,
            after: resolve_all(caller, &self.after).await?,
            after_any: resolve_all(caller, &self.after_any).await?,
            after_match,
            needs: pool::needs(&self.needs, command, &caller.settings(&dir)?.pools)?,
            keep_background: self.keep_background,
            ..Plan::new(kind, dir)
        })
    }
}

pub fn too_long() -> Error {
    Error::refused("the job's text is over the limit of 4 MiB")
        .hint("save it as a file, and let the job read or run that")
}

pub(super) fn check_size(text: &str) -> Result<()> {
    if text.len() > MAX_WORK_BYTES { Err(too_long()) } else { Ok(()) }
}

pub fn check_text(work: &str) -> Result<()> {
    check_size(work)?;
    if work.contains('\0') {
        Err(Error::refused("the job's text has a NUL byte").hint("save it as plain UTF-8"))
    } else if work.trim().is_empty() {
        Err(Error::refused("there is nothing to run").hint(
            "say what the job is to do, as in `bg_bash 'make test'` or `bg_task 'fix the build'`",
        ))
    } else {
        Ok(())
    }
}

/// Checks the directory here, since tmux would silently start the job somewhere else.
pub fn directory(path: &Path) -> Result<PathBuf> {
    let refuse = |cause: String| {
        Error::refused(format!("cannot run in {path:?}"))
            .because(cause)
            .hint("create the directory, or name another one")
    };
    // Going through `.` also proves that it is a directory and may be entered.
    let dir = path.canonicalize().and_then(|dir| dir.join(".").metadata().map(|_| dir));
    match dir.map_err(|cause| refuse(cause.to_string()))? {
        dir if dir.to_str().is_some() => Ok(dir),
        _ => Err(refuse("its path is not UTF-8".into())),
    }
}
