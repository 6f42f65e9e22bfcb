//! `loop verify`: prove that each sensor notices its canary, in a scratch copy of the checkout.

use std::path::Path;
use std::process::Command;

use serde::Serialize;
use tempfile::TempDir;

use crate::control::Caller;
use crate::error::{Context, Error, Result};
use crate::job::judge::Light;
use crate::job::manifest::Manifest;
use crate::job::text::one_line;
use crate::settings::Settings;
use crate::sys::children::Children;
use crate::sys::files;
use crate::sys::git::{Git, REPOSITORY_VARIABLES};
use crate::worker::isolation::SETUP_LIMIT;
use crate::worker::sensor_loop::sensors;
use crate::worktree::{self, Snapshots};

#[derive(Serialize)]
pub struct Finding {
    pub sensor: String,
    /// Nothing for a sensor with no canary.
    pub flips: Option<bool>,
    pub text: String,
}

pub async fn run(
    caller: &Caller,
    manifest: Option<&Path>,
    mut found: impl FnMut(&Finding),
) -> Result<Vec<Finding>> {
    let (file, dir) = super::find_manifest(caller, manifest, &caller.dir)?;
    let manifest =
        files::read_json::<Manifest>(&file)?.checked().map_err(|error| error.at(file.display()))?;
    if manifest.sensors.iter().all(|sensor| sensor.canary.is_none()) {
        return Err(Error::refused(format!("no sensor in {} has a canary", file.display()))
            .hint("a canary is a command that plants the fault which its sensor must catch"));
    }
    let (git, settings) = (Git::around(&dir)?, caller.settings(&dir)?);
    let tree = Snapshots::new(&git, Vec::new())?.take()?;
    let children = Children::adopt().cannot("watch child processes")?;
    let mut findings = Vec::new();
    for sensor in &manifest.sensors {
        let (flips, text) = match &sensor.canary {
            None => (None, "has no canary".to_owned()),
            Some(canary) => {
                let scratch = copy(&git, &tree, &settings)?;
                let dir = scratch.path().join(dir.strip_prefix(&git.top).unwrap_or("".as_ref()));
                let run = async |cmd: &str, dir: &Path, limit| {
                    let mut command = Command::new("bash");
                    command.args(["-c", "--", cmd]).current_dir(dir).env("PWD", dir);
                    command.env("PI_BG_CHECKOUT", &git.top);
                    REPOSITORY_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
                    sensors::read(&children, command, sensor, limit).await
                };
                let limit = manifest.timeout_of(sensor);
                // Those before it may build what it reads.
                let read = async || {
                    for earlier in manifest.before(sensor) {
                        run(&earlier.cmd, &dir, manifest.timeout_of(earlier)).await?;
                    }
                    run(&sensor.cmd, &dir, limit).await.map(|reading| reading.light)
                };
                if let Some(script) = &settings.worktree_setup
                    && let set_up = run(script, scratch.path(), SETUP_LIMIT).await?
                    && set_up.light != Light::Green
                {
                    let said = one_line(&set_up.output, 1000);
                    return Err(Error::failed(format!("worktree_setup failed: {said}"))
                        .hint("mend that setting; it runs at the top of a scratch copy"));
                }
                let (before, planted) = (read().await?, run(canary, &dir, limit).await?);
                let colour = if before == Light::Green { "green" } else { "red" };
                match planted.light {
                    Light::Green if read().await? != before => {
                        (Some(true), format!("flips from {colour}"))
                    }
                    Light::Green => {
                        (Some(false), format!("stays {colour} with its canary planted"))
                    }
                    _ => (Some(false), format!("has a canary that failed: {}", planted.output)),
                }
            }
        };
        findings.push(Finding { sensor: sensor.name.clone(), flips, text });
        findings.last().inspect(|finding| found(finding));
    }
    Ok(findings)
}

/// A clone with the checkout's files as they are now. It shares objects, and nothing else.
fn copy(git: &Git, tree: &str, settings: &Settings) -> Result<TempDir> {
    let scratch = TempDir::with_prefix("pi-bg-verify-").cannot("create a temporary directory")?;
    git.call(["clone", "--quiet", "--shared", "--no-checkout", "."])
        .args([scratch.path()])
        .run()?;
    let clone = Git::at(scratch.path());
    clone.call(["remote", "remove", "origin"]).run().ok();
    clone.call(["read-tree", "--reset", "-u", tree]).run()?;
    worktree::provide(git, settings, scratch.path()).map(|_| scratch)
}
