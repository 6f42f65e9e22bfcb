//! `kill`: stop jobs, and everything that they started.

use futures_util::future::join_all;
use serde::Serialize;

use crate::control::resolve::resolve_all;
use crate::control::{Caller, kill};
use crate::error::{Error, Result};
use crate::job::{NoticeId, Record, report};

#[derive(Serialize)]
pub struct Reply {
    pub jobs: Vec<Record>,
    /// The pending notices that say no more than this reply does.
    pub notices: Vec<NoticeId>,
}

/// A job that has already ended is left as it is, but is no longer recovered.
pub async fn run(caller: &Caller, jobs: &[String]) -> Result<Reply> {
    let names = resolve_all(caller, jobs).await?;
    let kills = names.iter().map(|name| kill::kill(&caller.store, name, "stopped on request"));
    let mut jobs = join_all(kills).await.into_iter().collect::<Result<Vec<_>>>()?;
    for job in jobs.iter_mut().filter(|job| job.is_interrupted()) {
        job.progress.dismissed = true;
        caller.store.write(job)?;
    }
    Ok(Reply { notices: super::ack::covered_by(&caller.store, &jobs, None), jobs })
}

pub fn check_stopped(record: &Record) -> Result<()> {
    if record.survivors.is_empty() {
        return Ok(());
    }
    let survivors = report::processes(&record.survivors);
    Err(Error::failed(format!(
        "{} has processes that could not be stopped: {survivors}",
        record.name
    ))
    .hint("they belong to another user, or are stuck in the kernel; try `sudo kill PID`"))
}

pub async fn abandon(caller: &Caller, jobs: &[String]) -> Result<()> {
    for name in resolve_all(caller, jobs).await? {
        kill::abandon(&caller.store, &name).await?;
    }
    Ok(())
}
