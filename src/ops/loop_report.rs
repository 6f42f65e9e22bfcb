//! `loop report`: find the loop or the graph to report on.

use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::{Record, Role};

pub async fn run(caller: &Caller, job: Option<String>) -> Result<Record> {
    let jobs = match &job {
        Some(job) => vec![super::status::run(caller, job).await?],
        None => super::list::run(caller, Default::default()).await?.jobs,
    };
    let is_loop = |record: &Record| {
        record.plan.kind.has_parts() && (job.is_some() || record.plan.role != Role::Part)
    };
    let found = jobs.into_iter().find(is_loop);
    let none =
        || Error::refused(job.map_or("there is no loop".into(), |job| format!("{job} is no loop")));
    found.ok_or_else(|| none().hint("`bg_list` shows the jobs"))
}
