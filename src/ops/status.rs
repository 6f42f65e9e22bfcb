//! `status`: a job's true state.

use crate::control::resolve::resolve;
use crate::control::{Caller, ports, wait};
use crate::error::Result;
use crate::job::Record;

pub async fn run(caller: &Caller, job: &str) -> Result<Record> {
    let mut record = wait::settled(&caller.store, &resolve(caller, job).await?.name).await?;
    ports::look_up(&caller.store, [&mut record]).await;
    Ok(record)
}
