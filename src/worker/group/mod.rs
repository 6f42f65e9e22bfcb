//! The group worker. It carries out the scheduler's decisions, and stores each member's state
//! before it acts on it, so that a recovered group behaves as an uninterrupted one would.

mod backlog;
mod combined;
mod inline;
mod member;
mod merge;
mod result;
mod scheduler;
pub mod standings;
pub mod states;
#[cfg(test)]
mod tests;
mod winner;

use std::pin::pin;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use self::merge::Merger;
use self::scheduler::{Decision, Event, MemberEnd, Scheduler};
use super::{Run, isolation, part};
use crate::control::kill::kill;
use crate::error::{OrLog, Result};
use crate::job::{Combine, Group, MemberState, Members, Outcome, Status, Steering};
use crate::sys::blocking;

/// How long the members of a group with a budget wait to hear what a turn costs.
const PRICE_TIMEOUT: Duration = Duration::from_secs(20);

struct GroupRunner<'a> {
    run: &'a Run,
    group: &'a Group,
    scheduler: Scheduler<'a>,
    merger: Option<Merger>,
    streak: backlog::Streak,
    /// The members that are running or being stopped, and what their ends mean.
    under_way: FuturesUnordered<LocalBoxFuture<'a, Option<Event>>>,
}

pub async fn work(run: &Run, group: &Group) -> Result<Outcome> {
    let mut merger = None;
    if group.combine == Combine::Merge {
        merger = Merger::open(run).await?;
        if merger.is_none() {
            return Ok(isolation::taken());
        }
    }
    if group.is_list() {
        let store = run.store.clone();
        let name = run.name.clone();
        let items = run.members.borrow().clone();
        blocking::run(move || store.take_over_item_logs(&name, &items)).await;
    }
    let scheduler = Scheduler::new(group, &run.members.borrow(), parallel(group));
    let mut driver = GroupRunner {
        run,
        group,
        scheduler,
        merger,
        streak: Default::default(),
        under_way: FuturesUnordered::new(),
    };
    driver.run_all().await;
    let mut outcome = outcome(run, group);
    if let Some(merger) = driver.merger {
        if matches!(outcome.status, Status::Done | Status::Partial) {
            outcome = merger.check(run, outcome).await?;
        }
        merger.close(&outcome).await;
    }
    if let Combine::Winner(pick) = group.combine
        && run.plan.landing.is_some()
        && outcome.status == Status::Done
    {
        let attempts = standings::attempts(&run.store, &run.members.borrow());
        if let Some(won) = standings::winner(&attempts, pick) {
            return Box::pin(winner::land(run, group, won.clone())).await;
        }
    }
    Ok(outcome)
}

fn parallel(group: &Group) -> usize {
    match group.members {
        Members::Named(_) => usize::MAX,
        Members::Each { parallel: 0, .. } => {
            std::thread::available_parallelism().map_or(1, usize::from)
        }
        Members::Each { parallel, .. } => parallel,
    }
}

impl GroupRunner<'_> {
    async fn run_all(&mut self) {
        let run = self.run;
        let has_budget = self.group.budget.is_set();
        let takes_steers = run.plan.kind.steering() == Steering::Message;
        let mut changes = run.changes.subscribe();
        let mut steers = pin!(part::relay_steers(run, drop));
        let mut totals = pin!(states::publish_totals(run));
        let mut price_overdue = pin!(tokio::time::sleep(PRICE_TIMEOUT).fuse());
        loop {
            if has_budget {
                self.scheduler.on(Event::Spent(run.store.spent(&run.name)));
            }
            for at in run.requeued.take() {
                self.scheduler.on(Event::Requeued(at));
            }
            if let Some(decision) = self.scheduler.next() {
                self.carry_out(decision).await;
                // A long run of decisions must not keep a kill waiting.
                tokio::task::consume_budget().await;
                continue;
            }
            let event = tokio::select! {
                biased;
                ended = self.under_way.next() => match ended {
                    Some(event) => event,
                    None => return,
                },
                never = &mut steers, if takes_steers => match never {},
                never = &mut totals => match never {},
                () = &mut price_overdue, if has_budget => Some(Event::PriceOverdue),
                _ = changes.changed() => None,
            };
            if let Some(event) = event {
                self.scheduler.on(event);
            }
        }
    }

    async fn carry_out(&mut self, decision: Decision) {
        let run = self.run;
        match decision {
            Decision::Start(at) => self.start(at).await,
            Decision::Collect(at) => {
                let ending = self.collect(at).await;
                if run.plan.kind.is_backlog()
                    && let Some(job) = run.store.job_of(&states::get(run, at))
                    && let Some(why) = self.streak.after(&job)
                {
                    self.scheduler.halt(why);
                }
                self.scheduler.on(Event::Ended(at, ending));
            }
            Decision::Skip(at, why) => {
                states::end(run, at, Outcome::without_code(Status::Skipped, why)).await;
            }
            Decision::Stop(at, why) => {
                let job = states::get(run, at).job;
                let stop = async move {
                    kill(&run.store, &job?, &why).await.or_log("stop a member");
                    None
                };
                self.under_way.push(stop.boxed_local());
            }
        }
    }

    async fn start(&mut self, at: usize) {
        let run = self.run;
        let group = self.group;
        let work = if let Some(bash) = run.plan.kind.item().and_then(|item| item.kind.command()) {
            inline::run(run, at, bash).boxed_local()
        } else if let MemberState { resumes: None, text, .. } = states::get(run, at)
            && backlog::is_ticked(run, text).await
        {
            states::end(run, at, Outcome::exited(0)).map(Ok).boxed_local()
        } else {
            match member::launch(run, group, at, self.merger.as_ref()).await {
                Ok(job) => member::follow(run, at, job).boxed_local(),
                Err(error) => std::future::ready(Err(error)).boxed_local(),
            }
        };
        let work = async move {
            if let Err(error) = work.await {
                states::end(run, at, Outcome::failed(error.to_string())).await;
            }
            Some(Event::Exited(at))
        };
        self.under_way.push(work.boxed_local());
    }

    /// Safe to repeat, since a recovery does not know how far the earlier run had come with it.
    async fn collect(&self, at: usize) -> MemberEnd {
        let run = self.run;
        let job = run.store.job_of(&states::get(run, at));
        // An interrupted member keeps its worktree, in which it goes on after a recovery.
        if let (Some(merger), Some(job)) = (&self.merger, &job)
            && !states::get(run, at).is_cut_short()
        {
            merger.collect(run, self.group, at, job).await;
        }
        let is_green = job.as_ref().is_some_and(standings::is_green);
        MemberEnd { is_green, ..MemberEnd::of(&states::get(run, at)) }
    }
}

/// For a group whose members have all ended.
pub(super) fn outcome(run: &Run, group: &Group) -> Outcome {
    let members = run.members.borrow();
    if let Combine::Winner(pick) = group.combine
        && let Some(outcome) = standings::outcome(&standings::attempts(&run.store, &members), pick)
    {
        return outcome;
    }
    if members.iter().any(MemberState::is_cut_short) {
        run.note(|progress| progress.interrupted = true);
    }
    let mut started = members.iter().filter(|it| it.status != Status::Skipped).peekable();
    if run.plan.kind.is_backlog()
        && let Some(why) = started.peek().and_then(|first| first.error.clone())
        && started.all(|item| item.exit_code == Some(2))
    {
        return Outcome::exited(2).because(why);
    }
    result::outcome(group, &members, &run.store.spent(&run.name))
}

/// Completes the record, however the work ended.
pub fn conclude(run: &Run, group: &Group, outcome: &Outcome) {
    run.store.leave_items(&run.name, &run.processes.mark);
    run.store.overtake(&mut run.members.borrow_mut(), outcome.status);
    states::note_in_record(run);
    let members = run.members.borrow();
    let Combine::Winner(pick) = group.combine else {
        let words = result::words(run, group, &members);
        // The last member's answer is the group's if that member comes after others, as a synthesis
        // does.
        let last = group.members().last().filter(|last| !last.after.is_empty());
        let job = last.and(members.last()).and_then(|last| run.store.job_of(last));
        return run.note(|progress| {
            progress.result = Some(words);
            progress.result_json = job.and_then(|job| job.progress.result_json);
        });
    };
    let attempts = standings::attempts(&run.store, &members);
    let winner = standings::winner(&attempts, pick);
    let lander = run.record().progress.lander.as_ref().and_then(|job| run.store.read(job).ok()?);
    let name = winner.map(|job| job.name.clone());
    let words = standings::words(&members, &attempts, winner, lander.as_ref());
    let winner = lander.as_ref().or(winner);
    run.update(|record| {
        record.progress.result = Some(words);
        record.progress.winner = name;
        record.progress.landings =
            lander.iter().flat_map(|it| it.progress.landings.clone()).collect();
        record.progress.verdict = winner.and_then(|job| job.progress.verdict.clone());
        record.progress.changes = winner.and_then(|job| job.progress.changes.clone());
        record.workspace.worktree = winner.and_then(|job| job.workspace.worktree.clone());
    })
    .or_log("store the record");
}
