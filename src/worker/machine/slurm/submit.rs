//! Getting tasks into Slurm's queue, so that each runs once however the controller answers.

use std::time::Duration;

use super::listing;
use super::options::Options;
use super::spool::Submission;
use super::tasks::Tasks;
use crate::error::{Context, Error, OrLog, Result};
use crate::job::{Condition, Millis, Status};
use crate::sys;
use crate::sys::slurm::{self, JobId, Trouble};
use crate::worker::machine::contact;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// How long an unanswered submission is looked for. It doubles, for a controller that is always late.
pub const FIRST_PATIENCE: Millis = 5000;

/// The node cancels a job this long after its timeout, so that the wrapper comes first if it can.
const DEADLINE_MARGIN: Millis = 5000;

/// Submits as many of the tasks that are due as Slurm takes, and waits for room or for the controller
/// if it must. Returns false if the job was stopped first.
pub async fn submit(tasks: &Tasks<'_>, attempt: u32) -> Result<bool> {
    let run = tasks.run;
    let flags = run.plan.on.as_ref().and_then(|on| on.machine.slurm.as_deref());
    let options = Options::read(flags.unwrap_or_default(), tasks.bash, &run.cwd);
    options.check()?;
    let mut due = tasks.due(attempt);
    let mut pause = FIRST_PAUSE;
    let mut patience = FIRST_PATIENCE;
    let cluster = options.cluster();
    if due.len() > 1 {
        // Only a first guess, since `sbatch` also says when an array is too long.
        let config = slurm::config(cluster.as_deref()).await;
        due.truncate(config.map_or(1000, |config| config.max_array));
    }
    while tasks.stop().is_none() {
        let error = match sbatch(tasks, &options, &due, attempt).await? {
            Ok(Some(id)) => return note_id(tasks, &id).map(|()| true),
            // `sbatch` has printed no id, as happens with --quiet.
            Ok(None) if find(tasks, cluster.as_deref(), patience).await? => return Ok(true),
            Ok(None) if tasks.stop().is_some() => break,
            Ok(None) => return Err(Error::failed("sbatch gave no id, and Slurm has no such job")),
            Err(error) => error,
        };
        let trouble = Trouble::of(&error);
        if trouble == Trouble::Unanswered {
            note_silence(tasks, &error);
            if find(tasks, cluster.as_deref(), patience).await? {
                return Ok(true);
            }
            patience *= 2;
        } else if withdraw(tasks).await? {
            return Ok(true);
        }
        match trouble {
            Trouble::Refused => return Err(error),
            Trouble::TooMany if due.len() > 1 => {
                due.truncate(due.len().div_ceil(2));
                continue;
            }
            Trouble::TooMany if error.to_string().contains("array") => return Err(error),
            Trouble::TooMany => note_no_room(tasks),
            Trouble::Unsent | Trouble::Unanswered => note_silence(tasks, &error),
        }
        contact::pause(run, pause).await;
        pause = (pause * 2).min(MAX_PAUSE);
    }
    Ok(false)
}

/// The inner result is `sbatch`'s answer.
async fn sbatch(
    tasks: &Tasks<'_>,
    options: &Options,
    due: &[(usize, Option<String>)],
    attempt: u32,
) -> Result<Result<Option<JobId>>> {
    let run = tasks.run;
    let spool = &tasks.spool;
    let variables = run.plan.on.as_ref().map(|on| &on.env[..]).unwrap_or_default();
    if let Some(name) = variables.iter().find(|name| std::env::var_os(name).is_none()) {
        return Err(Error::failed(format!("the value of {name} was lost with its first wrapper")));
    }
    let end = |limit: Duration| run.record().started_at + limit.as_millis() as Millis;
    let submission = Submission {
        name: run.name.as_str(),
        bash: tasks.bash,
        lines: &options.lines,
        dir: &options.directory(&run.cwd),
        tasks: due,
        attempt,
        deadline: run.plan.timeout.map_or(0, |limit| (end(limit) + DEADLINE_MARGIN) / 1000),
    };
    spool.lay_out(&submission).cannot(format!("write to {}", spool.0.display()))?;
    let mut sbatch = run.command("sbatch");
    sbatch.arg("--parsable");
    options.apply(&mut sbatch);
    sbatch.args(options.export(variables));
    if let Some(most) = tasks.parallel {
        let most = if most == 0 { due.len() } else { most };
        sbatch.arg(format!("--array=0-{}%{most}", due.len() - 1));
    }
    // Its processes are not this wrapper's to stop, even where the node is this machine.
    sbatch.arg(spool.script()).env_remove(sys::process::MARK);
    contact::note_sent(run).await?;
    // A site's own checks may print lines too.
    Ok(slurm::call(sbatch).await.map(|said| said.lines().rev().find_map(JobId::parse)))
}

/// Looks for a submission whose id is not known, and withdraws it if Slurm does not list it in time.
/// Returns whether it was found.
pub async fn find(tasks: &Tasks<'_>, cluster: Option<&str>, patience: Millis) -> Result<bool> {
    let run = tasks.run;
    let script = tasks.spool.script();
    let began = sys::now();
    let mut pause = FIRST_PAUSE;
    while !tasks.spool.is_claimed() && tasks.stop().is_none() {
        let (at, rows) = listing::since(&run.store, cluster, sys::now()).await;
        match rows.map(|rows| rows.into_iter().find(|row| script.as_os_str() == &*row.script)) {
            Ok(Some(row)) => {
                let id = JobId { number: row.id, cluster: cluster.map(String::from) };
                return note_id(tasks, &id).map(|()| true);
            }
            Ok(None) if at >= began + patience => break,
            Ok(None) => {}
            Err(error) => note_silence(tasks, &error),
        }
        contact::pause(run, pause).await;
        pause = (pause * 2).min(MAX_PAUSE);
    }
    withdraw(tasks).await
}

/// Returns true if that comes too late, because the submission has begun.
async fn withdraw(tasks: &Tasks<'_>) -> Result<bool> {
    let Some(mut id) = tasks.spool.withdraw().cannot("withdraw a submission")? else {
        return Ok(false);
    };
    // The node names its cluster, but that name can only be used where there is accounting.
    let own = loop {
        match slurm::config(None).await {
            Ok(config) => break config.cluster,
            Err(error) => contact::note_silence(tasks.run, &error),
        }
        tokio::time::sleep(FIRST_PAUSE * 10).await;
    };
    id.cluster.take_if(|cluster| *cluster == own || cluster.is_empty());
    note_id(tasks, &id).map(|()| true)
}

fn note_id(tasks: &Tasks<'_>, id: &JobId) -> Result<()> {
    tasks.spool.set_id(id).cannot("note Slurm's id")
}

/// Notes that the controller is silent. A kill must not fail for that, since it needs no controller
/// while the submission can be withdrawn.
fn note_silence(tasks: &Tasks<'_>, why: &Error) {
    if tasks.stop().is_none() {
        contact::note_silence(tasks.run, why);
    }
}

fn note_no_room(tasks: &Tasks<'_>) {
    let run = tasks.run;
    run.remote(|remote| {
        remote.reason = Some("the account has as many jobs as it may submit".into())
    });
    let stored = run.update(|record| {
        record.progress.condition.take_if(|it| *it == Condition::Unreachable);
        record.status = Status::Queued;
    });
    stored.or_log("store the record");
}
