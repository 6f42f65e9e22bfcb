//! `status`: a job's true state.

use crate::control::resolve::resolve;
use crate::control::{Caller, wait};
use crate::error::Result;
use crate::job::Record;

pub async fn run(caller: &Caller, job: &str) -> Result<Record> {
    wait::settled(&caller.store, &resolve(caller, job).await?.name).await
}
