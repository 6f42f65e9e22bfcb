//! Slurm's commands, as they are on PATH.

use std::process::{Command, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::blocking;
use crate::error::{Context, Error, Result};
use crate::text::one_line;

/// They try for long if the controller is down.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

/// A job, or a task of an array.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    /// An array's own, for all of its tasks.
    pub id: String,
    /// Nothing for a whole job, and in accounting for all of an array's tasks that never began.
    pub task: Option<usize>,
    pub state: String,
    pub node: String,
    pub reason: String,
}

/// What it printed, or else its complaint.
pub async fn call(mut command: Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = blocking::run(move || blocking::output(command.stdin(Stdio::null())));
    let output =
        tokio::time::timeout(CALL_TIMEOUT, output).await.cannot(format!("hear from {program}"))?;
    let output = output
        .cannot(format!("run {program}"))
        .map_err(|error| error.hint("Slurm's commands must be on PATH"))?;
    let said = || Error::failed(one_line(&String::from_utf8_lossy(&output.stderr), 400));
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).into_owned())
        .ok_or_else(said)
}

/// The person's own defaults for the output would change what is parsed here.
async fn ask(program: &str, args: &[&str]) -> Result<String> {
    let mut command = Command::new(program);
    let defaults = std::env::vars_os().filter(|(name, _)| {
        ["SQUEUE_", "SCANCEL_"].iter().any(|own| name.to_string_lossy().starts_with(own))
    });
    defaults.for_each(|(name, _)| _ = command.env_remove(name));
    command.args(args);
    call(command).await
}

/// Refuses what `sbatch` would, and also what no node could ever run.
pub async fn check(args: Vec<String>) -> Result<()> {
    let mut command = Command::new("sbatch");
    command.args(args).args(["--test-only", "--wrap=true"]);
    match call(command).await {
        Err(error) if !error.to_string().contains("not available (down") => {
            let hint = error.hint.clone().unwrap_or(
                "check the machine's `slurm` setting and --sbatch; `sinfo` lists the partitions"
                    .into(),
            );
            Err(error.into_refusal().hint(hint))
        }
        _ => Ok(()),
    }
}

fn user() -> String {
    format!("--user={}", rustix::process::getuid().as_raw())
}

/// All of the user's jobs that the controller remembers, ended ones too.
pub async fn queue() -> Result<Vec<Row>> {
    let table = ask(
        "squeue",
        &[&user(), "--all", "--array", "--noheader", "--states=all", "--format=%F|%K|%T|%N|%r|%j"],
    )
    .await?;
    let row = |line: &str| {
        let [id, task, state, node, reason, name] =
            line.splitn(6, '|').map(String::from).collect::<Vec<_>>().try_into().ok()?;
        Some(Row { name, id, task: task.parse().ok(), state, node, reason })
    };
    Ok(table.lines().filter_map(row).collect())
}

/// The states that accounting has, where it is on.
pub async fn accounted(id: &str) -> Vec<Row> {
    let table = ask(
        "sacct",
        &["--jobs", id, "--allocations", "--noheader", "--parsable2", "--format=JobID,State"],
    )
    .await;
    let row = |line: &str| {
        let (job, state) = line.split_once('|')?;
        let task = job.split_once('_').and_then(|(_, task)| task.parse().ok());
        Some(Row { id: id.into(), task, state: state.split(' ').next()?.into(), ..Row::default() })
    };
    table.unwrap_or_default().lines().filter_map(row).collect()
}

/// Whether the controller itself says that it has no such job.
pub async fn has_forgotten(id: &str) -> bool {
    ask("scontrol", &["show", "job", id])
        .await
        .is_err_and(|error| error.to_string().contains("Invalid job id"))
}

pub async fn cancel(name: &str) -> Result<()> {
    ask("scancel", &[&user(), &format!("--name={name}")]).await.map(drop)
}

/// How many tasks an array may have.
pub async fn max_array() -> Result<usize> {
    let config = ask("scontrol", &["show", "config"]).await?;
    let number = |key: &str| {
        config.lines().find(|line| line.starts_with(key))?.rsplit(' ').next()?.parse::<usize>().ok()
    };
    let tasks = config
        .split_once("max_array_tasks=")
        .and_then(|(_, rest)| rest.split([',', '\n']).next()?.parse().ok());
    // Every task counts as a job, and others have some too.
    let limits = [number("MaxArraySize"), number("MaxJobCount").map(|jobs| jobs / 2), tasks];
    Ok(limits.into_iter().flatten().min().unwrap_or(1000).max(1))
}
