//! The race worker: one loop several times side by side, of which the best becomes the result.

pub mod standings;

use futures_util::future::join_all;

use super::members::{self, Rules};
use super::{Run, part};
use crate::control::kill::kill;
use crate::error::{OrLog, Result};
use crate::job::{Member, Outcome, Pick, Plan, Race, Record, Status};

struct Attempts<'a> {
    run: &'a Run,
    pick: Pick,
}

pub async fn work(run: &Run, race: &Race) -> Result<Outcome> {
    members::enrol(run, &race.members);
    members::run_all(run, &race.members, &mut Attempts { run, pick: race.pick }).await?;
    let attempts = part::account_all(run);
    let is_refusal = |job: &&Record| job.exit_code == Some(2);
    let alike = attempts.first().filter(|_| attempts.iter().all(|job| is_refusal(&job)));
    Ok(match standings::winner(&attempts, race.pick).or(alike) {
        Some(job) => {
            Outcome { status: job.status, exit_code: job.exit_code, error: job.error.clone() }
        }
        None => Outcome::failed("no attempt is green"),
    })
}

impl Rules for Attempts<'_> {
    fn is_success(status: Status) -> bool {
        matches!(status, Status::Done | Status::Partial)
    }

    async fn plan(&mut self, member: &Member) -> Result<Plan> {
        Ok(member.plan.clone())
    }

    async fn collect(&mut self, member: &Member, job: Record) -> (Status, Option<String>) {
        if self.pick == Pick::First && standings::is_green(&job) {
            let (store, why) =
                (&self.run.store, format!("attempt {} was green first", member.name));
            let others = members::states(self.run).into_iter().filter_map(|attempt| attempt.job);
            join_all(
                others.map(async |other| kill(store, &other, &why).await.or_log("stop an attempt")),
            )
            .await;
        }
        (job.status, job.error)
    }
}

pub fn conclude(run: &Run, race: &Race, attempts: &[Record]) {
    members::settle(run, attempts);
    let winner = standings::winner(attempts, race.pick);
    let words = standings::words(&members::states(run), attempts, winner);
    run.update(|record| {
        record.progress.result = Some(words);
        record.progress.winner = winner.map(|job| job.name.clone());
        record.progress.changes = winner.and_then(|job| job.progress.changes.clone());
        record.workspace.worktree = winner.and_then(|job| job.workspace.worktree.clone());
    })
    .or_log("store the record");
}
