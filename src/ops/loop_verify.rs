//! `loop verify`: prove that each check notices its canary, in a scratch copy of the checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::Serialize;

use crate::checks::{self, CheckStatus, Reading};
use crate::control::Caller;
use crate::control::plan::check_loop::find_manifest;
use crate::error::{Context, Error, Result};
use crate::job::check_loop::manifest::{Check, Manifest};
use crate::sys::children::Children;
use crate::sys::git::Git;
use crate::sys::inheritance::Inheritance;
use crate::sys::{blocking, files, shell};
use crate::text::one_line;
use crate::text::script::with_pipefail;
use crate::worker::isolation::SETUP_TIMEOUT;
use crate::worktree::{self, Snapshots};

#[derive(Serialize)]
pub struct Finding {
    #[serde(rename = "sensor")]
    pub check: String,
    /// `None` for a check with no canary.
    pub flips: Option<bool>,
    pub text: String,
}

pub async fn run(
    caller: &Caller,
    manifest: Option<&Path>,
    mut found: impl FnMut(&Finding),
) -> Result<Vec<Finding>> {
    let (file, dir) = find_manifest(caller, manifest, &caller.dir)?;
    let manifest =
        files::read_json::<Manifest>(&file)?.checked().map_err(|error| error.at(file.display()))?;
    if manifest.checks.iter().all(|check| check.canary.is_none()) {
        return Err(Error::refused(format!("no check in {} has a canary", file.display()))
            .hint("a canary is a command that plants the fault which its check must catch"));
    }
    let git = Git::around(&dir)?;
    let settings = caller.settings(&dir)?;
    let mut snapshots = Snapshots::new(&git, Vec::new())?;
    let private = snapshots.leave_out_private()?;
    let tree = snapshots.take()?;
    let children = Children::adopt().cannot("watch child processes")?;
    let mut findings = Vec::new();
    for check in &manifest.checks {
        let (flips, text) = match &check.canary {
            None => (None, "has no canary".to_owned()),
            Some(canary) => {
                let own = (git.clone(), tree.clone(), settings.clone());
                let (copy, runtime) =
                    blocking::run(move || worktree::scratch_copy(&own.0, &own.1, &own.2)).await?;
                let top = copy.path();
                let checkout = git.top.as_path();
                for file in &private {
                    files::with_dir(&top.join(file), || {
                        fs::copy(checkout.join(file), top.join(file))
                    })
                    .cannot(format!("copy {}", file.display()))?;
                }
                let dir = top.join(dir.strip_prefix(checkout).unwrap_or("".as_ref()));
                let environment = Inheritance::capture(|_| false)
                    .with(worktree::environment(checkout, top, &runtime))
                    .with(checks::command::environment());
                let trial = Trial {
                    children: &children,
                    manifest: &manifest,
                    check,
                    checkout,
                    dir,
                    environment,
                    kill_grace: settings.kill_grace,
                };
                if let Some(script) = &settings.worktree_setup {
                    trial.set_up(script, top).await?;
                }
                trial.plant(canary).await.map(|(flips, text)| (Some(flips), text))?
            }
        };
        findings.push(Finding { check: check.name.clone(), flips, text });
        if let Some(finding) = findings.last() {
            found(finding);
        }
    }
    Ok(findings)
}

/// One check in its scratch copy.
struct Trial<'a> {
    children: &'a Children,
    manifest: &'a Manifest,
    check: &'a Check,
    checkout: &'a Path,
    /// The manifest's directory in the copy.
    dir: PathBuf,
    environment: Inheritance,
    kill_grace: Duration,
}

impl Trial<'_> {
    async fn set_up(&self, script: &str, top: &Path) -> Result<()> {
        let Reading { status, output, .. } = self.run(script, top, SETUP_TIMEOUT).await?;
        if status == CheckStatus::Green {
            return Ok(());
        }
        Err(Error::failed(format!("worktree_setup failed: {}", one_line(&output, 1000)))
            .hint("fix that setting; it runs at the top of a scratch copy"))
    }

    /// Returns whether the canary turns the check red, and a description of the result.
    async fn plant(&self, canary: &str) -> Result<(bool, String)> {
        let before = self.read().await?;
        let planted = self.run(canary, &self.dir, self.manifest.timeout_of(self.check)).await?;
        let colour = if before == CheckStatus::Green { "green" } else { "red" };
        Ok(match planted.status {
            CheckStatus::Green if self.read().await? != before => {
                (true, format!("flips from {colour}"))
            }
            CheckStatus::Green => (false, format!("stays {colour} with its canary planted")),
            _ => (false, format!("has a canary that failed: {}", planted.output)),
        })
    }

    /// The checks before it run first, since they may build what it reads.
    async fn read(&self) -> Result<CheckStatus> {
        let read = async |check: &Check| {
            self.run(&with_pipefail(&check.cmd), &self.dir, self.manifest.timeout_of(check)).await
        };
        for earlier in self.manifest.before(self.check) {
            read(earlier).await?;
        }
        Ok(read(self.check).await?.status)
    }

    async fn run(&self, script: &str, dir: &Path, limit: Duration) -> Result<Reading> {
        let mut command = Command::new("bash");
        self.environment.apply(&mut command);
        shell::run_script(command.current_dir(dir), script).env("PWD", dir);
        command.env("PI_BG_CHECKOUT", self.checkout);
        checks::command::read(self.children, command, self.check, limit, self.kill_grace).await
    }
}
