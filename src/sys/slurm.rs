//! Slurm's commands, as they are on PATH.

use std::process::{Command, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::blocking;
use crate::error::{Context, Error, Result};
use crate::text::one_line;

/// Slurm's commands keep retrying for a long time if the controller is down.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

/// A job's number with its cluster, since each cluster numbers its own jobs.
#[derive(Debug, Clone, PartialEq)]
pub struct JobId {
    pub number: String,
    /// `None` for this machine's own cluster, which can be queried even without accounting.
    pub cluster: Option<String>,
}

impl JobId {
    /// From `NUMBER` or `NUMBER;CLUSTER`, as `sbatch --parsable` prints it.
    pub fn parse(line: &str) -> Option<Self> {
        let mut parts = line.trim().split(';').map(String::from);
        let number = parts.next().filter(|number| number.parse::<u32>().is_ok())?;
        Some(Self { number, cluster: parts.next() })
    }

    pub fn line(&self) -> String {
        match &self.cluster {
            Some(cluster) => format!("{};{cluster}", self.number),
            None => self.number.clone(),
        }
    }
}

/// A job, or a task of an array.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Row {
    /// An array's own, for all of its tasks.
    pub id: String,
    /// `None` for a whole job and, in accounting, for all of an array's tasks that never began.
    pub task: Option<usize>,
    pub state: String,
    pub node: String,
    pub reason: String,
    /// The path of its batch script. Unlike its name, nobody can change that.
    pub script: String,
}

/// Why `sbatch` has given no id.
#[derive(Debug, PartialEq)]
pub enum Trouble {
    /// The controller was not reached.
    Unsent,
    /// The controller may have taken the job, or may still do so.
    Unanswered,
    /// The account may not have that many jobs at once, or the array is too long.
    TooMany,
    Refused,
}

impl Trouble {
    pub fn of(error: &Error) -> Self {
        let said = error.to_string();
        let has = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
        if has(&["(connect failure)"]) {
            Self::Unsent
        } else if has(&["SubmitJob", "Invalid job array specification"]) {
            Self::TooMany
        } else if has(&[
            "timed out",
            "cannot hear",
            "Unable to contact",
            "Zero Bytes",
            "Communication",
            "Connection",
            "Unexpected message",
            "standby mode",
            "temporarily",
            "can't be reached",
        ]) {
            Self::Unanswered
        } else {
            Self::Refused
        }
    }
}

/// Returns the command's output, or its error message as an error.
pub async fn call(mut command: Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = blocking::run(move || blocking::output(command.stdin(Stdio::null())));
    let output =
        tokio::time::timeout(CALL_TIMEOUT, output).await.cannot(format!("hear from {program}"))?;
    let output = output
        .cannot(format!("run {program}"))
        .map_err(|error| error.hint("Slurm's commands must be on PATH"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    if output.status.code().is_none() {
        return Err(Error::failed(format!("cannot hear from {program}: it was killed")));
    }
    Err(Error::failed(one_line(&String::from_utf8_lossy(&output.stderr), 400)))
}

/// Runs a query without the person's own defaults, which would change the jobs selected and the
/// output's format.
async fn ask(program: &str, cluster: Option<&str>, args: &[&str]) -> Result<String> {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let defaults = ["SQUEUE_", "SCANCEL_", "SINFO_", "SLURM_CLUSTERS"];
        if defaults.iter().any(|start| name.to_string_lossy().starts_with(start)) {
            command.env_remove(name);
        }
    }
    command.args(cluster.map(|cluster| format!("--clusters={cluster}"))).args(args);
    call(command).await
}

/// Whether `sbatch` would take a job for which `sbatch --test-only` has given this error. The test
/// also fails for a job that would only have to wait.
pub async fn would_wait(error: &Error, cluster: Option<&str>) -> bool {
    let said = error.to_string();
    if said.contains("not available (down") || said.contains("SubmitJob") {
        return true;
    }
    if !said.contains("node configuration is not available") {
        return false;
    }
    let states = ask("sinfo", cluster, &["--all", "--noheader", "--format=%T"]).await;
    let is_in_service = |state: &str| ["idle", "mixed", "allocated", "completing"].contains(&state);
    !states.unwrap_or_default().lines().filter(|line| !line.contains(':')).all(is_in_service)
}

/// Whether the controller may have refused a job for what it left out, such as an account, and not for
/// what it asked for.
pub fn may_lack_an_option(error: &Error) -> bool {
    let said = error.to_string();
    let asked = ["partition name", "generic resource", "Invalid qos", "feature", "configuration"];
    said.contains("allocation failure")
        && Trouble::of(error) == Trouble::Refused
        && !asked.iter().any(|sign| said.contains(sign))
}

/// All of the user's jobs that the controller remembers, ended ones too.
pub async fn queue(cluster: Option<&str>) -> Result<Vec<Row>> {
    let user = format!("--user={}", rustix::process::getuid().as_raw());
    let mut args =
        vec![&user, "--all", "--array", "--noheader", "--states=all", "--format=%F|%K|%T|%N|%r|%o"];
    if cluster.is_none() {
        args.push("--federation");
    }
    let row = |line: &str| {
        let [id, task, state, node, reason, script] =
            line.splitn(6, '|').map(String::from).collect::<Vec<_>>().try_into().ok()?;
        Some(Row { id, task: task.parse().ok(), state, node, reason, script })
    };
    let table = ask("squeue", cluster, &args).await?;
    // A federation revokes its copies of a job once one of them has started.
    Ok(table.lines().filter_map(row).filter(|row| row.state != "REVOKED").collect())
}

/// The states that accounting has, where it is on.
pub async fn accounted(id: &JobId) -> Vec<Row> {
    let args = [
        "--jobs",
        &id.number,
        "--allocations",
        "--noheader",
        "--parsable2",
        "--format=JobID,State",
    ];
    let table = ask("sacct", id.cluster.as_deref(), &args).await;
    let row = |line: &str| {
        let (job, state) = line.split_once('|')?;
        let task = job.split_once('_').and_then(|(_, task)| task.parse().ok());
        let state = state.split(' ').next()?.into();
        Some(Row { id: id.number.clone(), task, state, ..Row::default() })
    };
    table.unwrap_or_default().lines().filter_map(row).collect()
}

/// Whether the controller itself says that it has no such job.
pub async fn has_forgotten(id: &JobId) -> bool {
    ask("scontrol", id.cluster.as_deref(), &["show", "job", &id.number])
        .await
        .is_err_and(|error| error.to_string().contains("Invalid job id"))
}

/// A job that has ended is no error.
pub async fn cancel(id: &JobId) -> Result<()> {
    ask("scancel", id.cluster.as_deref(), &["--quiet", &id.number]).await.map(drop)
}

pub struct Config {
    pub cluster: String,
    /// How many tasks an array may have.
    pub max_array: usize,
}

pub async fn config(cluster: Option<&str>) -> Result<Config> {
    let config = ask("scontrol", cluster, &["show", "config"]).await?;
    let value = |key: &str| config.lines().find(|line| line.starts_with(key))?.rsplit(' ').next();
    let number = |key: &str| value(key)?.parse::<usize>().ok();
    let tasks = config
        .split_once("max_array_tasks=")
        .and_then(|(_, rest)| rest.split([',', '\n']).next()?.parse().ok());
    // Use only half of the cluster's limit, since every task counts as a job and other users have
    // jobs too.
    let limits = [number("MaxArraySize"), number("MaxJobCount").map(|jobs| jobs / 2), tasks];
    Ok(Config {
        cluster: value("ClusterName").unwrap_or_default().into(),
        max_array: limits.into_iter().flatten().min().unwrap_or(1000).max(1),
    })
}
