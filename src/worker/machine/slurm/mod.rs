//! Commands and lists on Slurm. A list goes as one array after another, and a retry is a new
//! submission.

mod ending;
mod follow;
mod listing;
mod options;
mod spool;
mod submit;
mod tasks;

use std::io::Write;
use std::path::Path;
use std::process::Command;

use self::options::Options;
use self::spool::Spool;
use self::tasks::Tasks;
use super::contact;
use super::interface::{Driver, DriverFuture};
use crate::error::{Context, Error, Result};
use crate::job::machine::RemotePlan;
use crate::job::{Bash, Group, Members, Outcome, Plan, Status};
use crate::store::Store;
use crate::sys::children::Children;
use crate::sys::{files, slurm};
use crate::worker::{Run, command, group};

pub struct Slurm;

impl Driver for Slurm {
    fn probe<'a>(
        &self,
        _: &'a Store,
        _: &'a Children,
        on: RemotePlan,
    ) -> DriverFuture<'a, Result<()>> {
        Box::pin(async move { check(&Plan { on: Some(on), ..Plan::default() }).await })
    }

    fn prepare<'a>(&self, run: &'a Run) -> DriverFuture<'a, Result<()>> {
        Box::pin(check(&run.plan))
    }

    fn work<'a>(&self, run: &'a Run) -> DriverFuture<'a, Result<Outcome>> {
        Box::pin(work(run))
    }
}

/// Refuses what `sbatch` would, and also what no node could ever run.
pub async fn check(plan: &Plan) -> Result<()> {
    let flags = plan.on.as_ref().and_then(|on| on.machine.slurm.as_deref()).unwrap_or_default();
    let none = Bash::default();
    let options = Options::read(flags, plan.single().kind.command().unwrap_or(&none), &plan.dir);
    options.check()?;
    let mut script = tempfile::NamedTempFile::new().cannot("write a batch script")?;
    writeln!(script, "#!/bin/sh\n{}\ntrue", options.lines.join("\n"))
        .cannot("write a batch script")?;
    let mut sbatch = Command::new("sbatch");
    sbatch.arg("--test-only").current_dir(if plan.dir.is_dir() {
        &plan.dir
    } else {
        Path::new("/")
    });
    options.apply(&mut sbatch);
    sbatch.arg(script.path());
    let Err(error) = slurm::call(sbatch).await else { return Ok(()) };
    // The options that `sbatch` misses may be in the #SBATCH lines of a script that does not exist
    // yet.
    let may_be_mended = options.lacks_script && slurm::may_lack_an_option(&error);
    if may_be_mended || slurm::would_wait(&error, options.cluster().as_deref()).await {
        return Ok(());
    }
    let hint = error.hint.clone().unwrap_or(
        "check the machine's `slurm` setting and --sbatch; `sinfo` lists the partitions".into(),
    );
    Err(error.into_refusal().hint(hint))
}

async fn work(run: &Run) -> Result<Outcome> {
    let parallel = match run.plan.kind.group() {
        Some(Group { members: Members::Each { parallel, .. }, .. }) => Some(*parallel),
        _ => None,
    };
    let bash =
        run.plan.single().kind.command().ok_or(Error::refused("Slurm runs only commands"))?;
    let id = run.store.id().map_err(run.store.cannot("read the id"))?;
    let spool = Spool(files::cache_dir().join("slurm").join(format!("{}-{id:.6}", run.name)));
    let tasks = Tasks { run, bash, parallel, spool };
    let outcome = match run.remote(|remote| remote.outcome.clone()) {
        Some(outcome) => outcome,
        None => run_all(&tasks).await.inspect_err(|_| tasks.spool.remove())?,
    };
    run.remote(|remote| {
        remote.outcome = Some(outcome.clone());
        remote.reason = None;
    });
    if run.update(|_| {}).is_ok() {
        tasks.spool.remove();
    }
    Ok(outcome)
}

async fn run_all(tasks: &Tasks<'_>) -> Result<Outcome> {
    let run = tasks.run;
    let mut cancelled = None;
    // An earlier wrapper may have left a submission under way.
    if !tasks.open().is_empty()
        && (tasks.spool.id().is_some() || submit::find(tasks, None, submit::FIRST_PATIENCE).await?)
    {
        cancelled = follow::follow(tasks).await;
    }
    let attempt = async |number| {
        while cancelled.is_none()
            && !tasks.due(number).is_empty()
            && submit::submit(tasks, number).await?
        {
            cancelled = follow::follow(tasks).await;
        }
        let is_over =
            cancelled.is_some() || tasks.stop().is_some() || tasks.due(u32::MAX).is_empty();
        Ok(Outcome::exited(if is_over { 0 } else { 1 }))
    };
    // Each task's own log says why it is tried again.
    let pause = async |_: &str, _, pause| contact::pause(run, pause).await;
    command::retry(run, tasks.bash.retries, attempt, pause).await?;

    // What was stopped between two attempts still has the output of the first.
    for (task, item) in tasks.due(u32::MAX) {
        match item {
            Some(_) => tasks.copy_item_output(task).await,
            None => _ = tasks.copy_output().await,
        }
    }
    let outcome = match run.plan.kind.group() {
        Some(list) => {
            let outcome = cancelled.unwrap_or_else(|| group::outcome(run, list));
            // A stop that came too late changes nothing.
            Some(outcome).filter(|outcome| outcome.status == Status::Done || tasks.stop().is_none())
        }
        None => run.remote(|remote| remote.outcome.clone()),
    };
    outcome.or(tasks.stop()).ok_or(Error::failed("Slurm never ran it"))
}
