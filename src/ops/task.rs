//! `task`: run an agent, or a batch of them, as a job.

use crate::control::Caller;
use crate::control::launch::{Launched, launch};
pub use crate::control::plan::batch::Request as Batch;
use crate::control::plan::each::{self, List};
pub use crate::control::plan::task::Request;
use crate::control::plan::{Draft, batch, machine, task};
use crate::error::Result;

pub async fn run(
    caller: &Caller,
    request: Request,
    batch: Option<Batch>,
    list: Option<List>,
) -> Result<Launched> {
    launch(caller, plan(caller, request, batch, list).await?).await
}

/// A dry run. With a batch, the request has the defaults for its tasks.
pub async fn plan(
    caller: &Caller,
    mut request: Request,
    batch: Option<Batch>,
    list: Option<List>,
) -> Result<Draft> {
    let (caller, placement) = &machine::choose(caller, &mut request.launch)?;
    request.no_worktree |= caller.plans_for_far;
    let single = match batch {
        Some(batch) => batch::plan(caller, request, batch).await?,
        None => task::plan(caller, request).await?,
    };
    machine::place(list.into_iter().try_fold(single, each::of)?, placement.clone())
}
