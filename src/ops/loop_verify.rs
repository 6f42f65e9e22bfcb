//! `loop verify`: prove that each sensor notices its canary, in a scratch copy of the checkout.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::Serialize;

use crate::control::Caller;
use crate::control::plan::sensor_loop::find_manifest;
use crate::error::{Context, Error, Result};
use crate::job::sensor_loop::manifest::{Manifest, Sensor};
use crate::sys::children::Children;
use crate::sys::git::Git;
use crate::sys::inheritance::Inheritance;
use crate::sys::{blocking, files, shell};
use crate::text::one_line;
use crate::worker::isolation::SETUP_TIMEOUT;
use crate::worker::sensor_loop::judge::{Reading, SensorStatus};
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
    let (file, dir) = find_manifest(caller, manifest, &caller.dir)?;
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
                let own = (git.clone(), tree.clone(), settings.clone());
                let (copy, runtime) =
                    blocking::run(move || worktree::scratch_copy(&own.0, &own.1, &own.2)).await?;
                let (top, checkout) = (copy.path(), git.top.as_path());
                let dir = top.join(dir.strip_prefix(checkout).unwrap_or("".as_ref()));
                let environment = Inheritance::capture(|_| false)
                    .with(worktree::environment(checkout, top, &runtime))
                    .with(sensors::environment());
                let trial = Trial {
                    children: &children,
                    manifest: &manifest,
                    sensor,
                    checkout,
                    dir,
                    environment,
                };
                if let Some(script) = &settings.worktree_setup {
                    trial.set_up(script, top).await?;
                }
                trial.plant(canary).await.map(|(flips, text)| (Some(flips), text))?
            }
        };
        findings.push(Finding { sensor: sensor.name.clone(), flips, text });
        findings.last().inspect(|finding| found(finding));
    }
    Ok(findings)
}

/// One sensor in its scratch copy.
struct Trial<'a> {
    children: &'a Children,
    manifest: &'a Manifest,
    sensor: &'a Sensor,
    checkout: &'a Path,
    /// The manifest's directory in the copy.
    dir: PathBuf,
    environment: Inheritance,
}

impl Trial<'_> {
    async fn set_up(&self, script: &str, top: &Path) -> Result<()> {
        let Reading { status, output, .. } = self.run(script, top, SETUP_TIMEOUT).await?;
        if status == SensorStatus::Green {
            return Ok(());
        }
        Err(Error::failed(format!("worktree_setup failed: {}", one_line(&output, 1000)))
            .hint("fix that setting; it runs at the top of a scratch copy"))
    }

    /// Whether the canary flips the sensor, and that in words.
    async fn plant(&self, canary: &str) -> Result<(bool, String)> {
        let before = self.read().await?;
        let planted = self.run(canary, &self.dir, self.manifest.timeout_of(self.sensor)).await?;
        let colour = if before == SensorStatus::Green { "green" } else { "red" };
        Ok(match planted.status {
            SensorStatus::Green if self.read().await? != before => {
                (true, format!("flips from {colour}"))
            }
            SensorStatus::Green => (false, format!("stays {colour} with its canary planted")),
            _ => (false, format!("has a canary that failed: {}", planted.output)),
        })
    }

    /// The sensors before it run first, since they may build what it reads.
    async fn read(&self) -> Result<SensorStatus> {
        let read = async |sensor: &Sensor| {
            self.run(&sensor.cmd, &self.dir, self.manifest.timeout_of(sensor)).await
        };
        for earlier in self.manifest.before(self.sensor) {
            read(earlier).await?;
        }
        Ok(read(self.sensor).await?.status)
    }

    async fn run(&self, script: &str, dir: &Path, limit: Duration) -> Result<Reading> {
        let mut command = Command::new("bash");
        self.environment.apply(&mut command);
        shell::run_script(&mut command, script).current_dir(dir).env("PWD", dir);
        command.env("PI_BG_CHECKOUT", self.checkout);
        sensors::read(self.children, command, self.sensor, limit).await
    }
}
