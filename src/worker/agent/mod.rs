//! The agent worker. It runs the agent once, and again in the same conversation after each
//! transient error.

mod acp;
mod answer;
mod approval;
mod attempt;
mod briefing;
mod calls;
mod codex;
mod dialect;
mod ending;
mod event;
mod faults;
mod foreign;
pub mod limits;
mod messages;
pub mod pi;
mod process;
mod repeats;
mod state;
mod transcript;
mod watchdog;

use std::time::Duration;

use futures_util::future::join_all;

use self::answer::Answer;
use self::ending::{End, Ending};
use self::event::Protocol;
use self::foreign::Foreign;
pub use self::foreign::conversation_in;
use self::limits::TurnLimits;
use self::messages::Messages;
use self::repeats::Repeats;
use self::state::AgentState;
use self::transcript::Transcript;
use super::{Run, holding};
use crate::control::kill;
use crate::error::{Error, OrLog, Result};
use crate::job::agent::{CODEX, PI};
use crate::job::{Condition, FailureClass, Millis, Name, Outcome, Status, Task};
use crate::settings::Switched;
use crate::sys;
use crate::text::duration;

/// The pauses before each new look for a key. They do not count as resumes.
const KEY_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(500)];

pub async fn work(run: &Run, task: &Task) -> Result<Outcome> {
    if let Some(budget) = limits::exhausted(run) {
        let why = format!("there was nothing left of {}", budget.limit);
        return Ok(Outcome::without_code(Status::Skipped, why));
    }
    let task = &Task { profile: limits::with_share(run, task.profile.clone()), ..task.clone() };
    let profile = &task.profile;
    let messages = &Messages::default();
    let agent = AgentState {
        run,
        messages,
        profile,
        transcript: Transcript::open(run)?,
        answer: Answer::new(profile.output_schema.is_some()),
        limits: TurnLimits::new(profile),
        ending: Ending::default(),
        repeats: Repeats::default(),
        last_message_id: 0,
        reopening: None,
    };
    let session = run.record().workspace.session.clone();
    let session = &session.ok_or(Error::failed("the job has no session file"))?;
    let foreign = Foreign::new(run, task, session);
    let outcome = match profile.backend() {
        PI => run_with_retries(agent, &pi::Pi::new(run, task, session)?).await,
        CODEX => Box::pin(run_with_retries(agent, &codex::Codex(foreign.await?))).await,
        _ => Box::pin(run_with_retries(agent, &acp::Acp(foreign.await?))).await,
    }?;
    run.close_inbox();
    run.background_ended().await;
    Ok(outcome)
}

async fn run_with_retries(mut agent: AgentState<'_>, protocol: &impl Protocol) -> Result<Outcome> {
    let run = agent.run;
    let max_resumes = agent.profile.max_resumes.unwrap_or(0);
    let mut resumes = 0;
    let mut fallbacks = 0;
    let mut key_pauses = KEY_PAUSES.into_iter();
    loop {
        if run.pause.is_wanted() {
            wait_for_person(run).await;
            agent.reopening = Some(briefing::TAKEN_OVER.into());
        }
        run.pause.set_down(false);
        let failure = match attempt::run(&mut agent, protocol, fallbacks).await? {
            End::Finished(outcome) => {
                stop_workers_at_limit(&agent).await;
                return Ok(outcome);
            }
            End::Interrupted(message) => {
                run.inbox.take_back();
                agent.reopening = Some(message);
                continue;
            }
            End::Failed(failure) => failure,
        };
        run.pause.set_down(true);
        tracing::debug!(class = ?failure.class, resumes, "an attempt failed");
        if let FailureClass::UsageLimit { resets_at: Some(at) } = failure.class
            && let Some(Switched::After(longest)) = run.settings.limit_wait
            && at - sys::now() <= longest.as_millis() as Millis
        {
            agent.transcript.note(format!("waiting for the usage limit to reset: {failure}"));
            // Wait a little even if the limit is said to have reset already.
            wait_for_reset(
                run,
                at.max(sys::now() + run.settings.retry_backoff.as_millis() as Millis),
            )
            .await?;
            continue;
        }
        let has_fallback =
            (fallbacks as usize) < agent.profile.fallback_models.as_ref().map_or(0, Vec::len);
        let pause = match failure.class {
            FailureClass::NoCredit | FailureClass::UsageLimit { .. } if has_fallback => {
                fallbacks += 1;
                Some(Duration::ZERO)
            }
            FailureClass::NoKey => key_pauses.next(),
            FailureClass::Transient if resumes < max_resumes => {
                resumes += 1;
                fallbacks += 1;
                Some(faults::backoff(run.settings.retry_backoff, resumes - 1))
            }
            _ => None,
        };
        let Some(pause) = pause else {
            run.note(|progress| progress.failure = Some(failure.class));
            return Ok(Outcome::failed(failure.message));
        };
        run.inbox.hold();
        run.note(|progress| progress.condition = Some(Condition::Retrying));
        run.save();
        agent.transcript.note(format!("resuming in {}: {failure}", duration::show(pause)));
        tokio::join!(run.processes.stop(run.settings.kill_grace), tokio::time::sleep(pause));
    }
}

/// Stops the agent's own workers, which would keep spending on answers that nobody will read.
async fn stop_workers_at_limit(AgentState { run, limits, .. }: &AgentState<'_>) {
    let Some(limit) = &limits.reached else { return };
    let why = format!("{}, which started it, reached {limit}", run.name);
    let mut workers =
        run.store.live_where(|it| it.ancestors.contains(&run.name)).unwrap_or_default();
    workers.retain(|name| {
        run.store.read(name).iter().flatten().any(|it| !it.plan.kind.tasks().is_empty())
    });
    let stop =
        async |worker: &Name| kill::kill(&run.store, worker, &why).await.or_log("stop a worker");
    join_all(workers.iter().map(stop)).await;
}

async fn wait_for_person(run: &Run) {
    const STEP: Duration = Duration::from_secs(1);
    run.pause.set_down(true);
    run.inbox.hold();
    run.note(|progress| progress.condition = Some(Condition::Paused));
    run.save();
    run.say("paused: a person has taken over");
    while run.pause.is_wanted() {
        // The pause does not count towards the limit on the run.
        run.time_suspended.update(|earlier| earlier + STEP);
        _ = tokio::time::timeout(STEP, run.pause.lifted()).await;
    }
}

async fn wait_for_reset(run: &Run, at: Millis) -> Result<()> {
    let left = || Duration::from_millis((at - sys::now()).max(0).unsigned_abs());
    run.inbox.hold();
    run.time_suspended.update(|earlier| earlier + left());
    run.processes.stop(run.settings.kill_grace).await;
    run.note(|progress| {
        progress.condition = Some(Condition::UsageLimit);
        progress.resumes_at = Some(at);
    });
    run.save();
    let pause = async {
        // In steps, since a timer stands still while the machine is suspended.
        while !left().is_zero() {
            tokio::time::sleep(left().min(Duration::from_secs(60))).await;
        }
    };
    holding::step_aside(run, pause).await?;
    run.note(|progress| progress.resumes_at = None);
    Ok(())
}
