//! `bash`: run a script or a program as a job.

use crate::control::Caller;
use crate::control::launch::{Launched, launch};
use crate::control::plan::{command, request};
use crate::error::Result;

pub async fn run(caller: &Caller, request: request::Command) -> Result<Launched> {
    launch(caller, command::plan(caller, request).await?).await
}
