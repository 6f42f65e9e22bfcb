//! What happens to any command, whether it is a job, an item of a list or a loop's check: it waits
//! for its pools, and runs again if it fails. `sys/children.rs` drains it and stops what it leaves.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use super::Run;
use crate::control::pools::queue;
use crate::control::pools::share::Share;
use crate::error::Result;
use crate::job::pool::{Needs, Pool};
use crate::job::{Outcome, Status};
use crate::text::duration;

/// The pools of a command that runs inside a larger job.
pub struct HeldPools(Option<Share>);

impl HeldPools {
    /// Waits for room in the pools. `number` tells it from the job's other commands.
    pub async fn take(
        run: &Run,
        number: usize,
        needs: &Needs,
        pools: &BTreeMap<String, Pool>,
    ) -> Result<Self> {
        if needs.is_empty() {
            return Ok(Self(None));
        }
        let mut ticket = queue::ticket(&run.name.of_item(number), needs, pools);
        if !run.plan.needs.is_empty() {
            // The job's commands may use the shares that the job itself holds.
            ticket.above.push(run.name.clone());
        }
        let share = Share::take(&run.store, ticket, &run.processes.mark, run.settings.kill_grace);
        Ok(Self(Some(share.await?)))
    }

    /// Tells the command which values it has been given.
    pub fn apply(&self, command: &mut Command) {
        for (name, value) in self.0.iter().flat_map(Share::variables) {
            command.envs(value.map(|value| (name, value)));
        }
    }

    /// Releases the pools. Call it only once the command's processes are gone. If this is dropped
    /// instead, the pools are held until the job ends.
    pub fn end(self) {
        if let Some(share) = self.0 {
            share.release();
        }
    }
}

/// Runs `attempt` until it succeeds or has had its retries. It is given its number, from 1.
/// `before_retry` is given a line that says why, and the next number.
pub async fn with_retries(
    run: &Run,
    retries: u32,
    attempt: impl AsyncFnMut(u32) -> Result<Outcome>,
    mut before_retry: impl AsyncFnMut(&str, u32),
) -> Result<Outcome> {
    let pause = async |line: &str, number, pause| {
        before_retry(line, number).await;
        tokio::time::sleep(pause).await;
    };
    retry(run, retries, attempt, pause).await
}

/// The same for a caller that does the pausing itself. `pause` is also given the length.
pub async fn retry(
    run: &Run,
    retries: u32,
    mut attempt: impl AsyncFnMut(u32) -> Result<Outcome>,
    mut pause: impl AsyncFnMut(&str, u32, Duration),
) -> Result<Outcome> {
    let mut number = 1;
    loop {
        let outcome = attempt(number).await?;
        if outcome.status == Status::Done || number > retries {
            return Ok(outcome);
        }
        let length = retry_pause(run, number);
        let why = outcome.error.unwrap_or_default();
        number += 1;
        pause(&format!("{why}; trying again in {}", duration::show(length)), number, length).await;
    }
}

/// A tenth of an agent's pause, since no provider has to recover. It doubles up to 64 times that.
fn retry_pause(run: &Run, failures: u32) -> Duration {
    run.settings.retry_backoff / 10 * 2_u32.pow(failures.min(7) - 1)
}
