//! One iteration: an agent works, the checks judge its edits, and those stay or go.

use std::path::PathBuf;

use serde_json::json;

use super::checkpoints::Checkpoints;
use super::events::emit;
use super::{CheckLoop, enter, judge, prompt, red_names, words};
use crate::checks::evidence::Trend;
use crate::checks::{self, Reading};
use crate::control::plan::Draft;
use crate::error::Result;
use crate::job::agent::Agent;
use crate::job::check_loop::{Fate, Iteration, Samples, giving_up};
use crate::job::{Colour, Kind, Plan, Record, Status, Task};
use crate::sys::pi::session;
use crate::sys::{confine, files};
use crate::text::{Excerpt, Limit, one_line};
use crate::worker::checking::{Judgement, Rerun, Subject};
use crate::worker::part;

const LAST_FAILURE: Limit = Limit { lines: 20, bytes: 1500 };

/// What is to become of an iteration's edits, and why.
struct Ruling {
    fate: Fate,
    is_progress: bool,
    why: Option<String>,
    measured: Option<Samples>,
}

impl CheckLoop<'_> {
    pub(super) async fn iteration(&mut self, model: Option<&str>) -> Result<(Record, Fate)> {
        let run = self.run;
        let number = self.state.history.len() as u32 + 1;
        let position = self.plan.position(number, self.state.earlier_iterations);
        run.say(&format!("iteration {position}, on {}", model.unwrap_or("the default model")));
        emit(run, self.plan, "iteration_start", json!({"iteration": number, "model": model}));
        run.note(|progress| progress.loop_state.get_or_insert_default().iteration = number);
        enter(run, "agent");
        self.checkpoints.with(Checkpoints::begin).await?;
        let is_follow_up = self.follow_up.is_some();
        let agent = self.run_agent(number, model).await?;
        if is_follow_up {
            self.state.reply = agent.progress.result.clone();
        }
        self.state.gave_up = giving_up::reason(&agent.progress);

        let reverted = self.checkpoints.with(move |all| all.enforce_scope(number)).await?;
        let edited = self.checkpoints.with(|all| all.edited()).await?;
        let (subject, ignored) = self.subject().await?;
        let is_same = subject.tree == self.now.verdict.tree;
        let is_red = self.now.verdict.colour == Colour::Red;
        let after = if is_same && is_red && self.state.gave_up.is_none() {
            // The agent may have found nothing to fix because the check is flaky.
            let again = self.checker.read(&subject, Rerun::Yes).await?;
            self.checker.judge_readings(&subject, &self.start, again).await?
        } else {
            self.checker.judge(&subject, &self.start).await?
        };
        let after = self.unless_flaky(after);
        if after.verdict.is_green() && !is_same {
            self.checker.keep_packages(&subject).await?;
        }
        let Ruling { fate, is_progress, why, measured } =
            self.rule(&agent, &subject, &after, !edited.is_empty()).await?;

        let own = edited.clone();
        self.checkpoints.with(move |all| all.settle(number, fate, own)).await?;
        let (saved, unprotected, rescued) = self
            .checkpoints
            .with(|all| (all.saved(), all.unprotected.clone(), all.rescued.clone()))
            .await;
        let iteration = Iteration {
            iteration: number,
            job: agent.name.clone(),
            model: agent.model().or(model).map(String::from),
            fate,
            is_progress,
            why,
            measured,
            red: red_names(&after.readings),
            changed: shown(edited),
            reverted: shown(reverted),
            saved,
            taken_back: None,
            unprotected: shown(unprotected),
            rescued,
            account: agent.progress.result.as_deref().map(|said| one_line(said, 400)),
            error: agent.error.clone(),
            usage: agent.progress.usage.unwrap_or_default(),
        };
        self.state.ignored = ignored;
        self.state.last_failure = last_failure(&after.readings);
        let red: Vec<_> = checks::red(&after.readings).cloned().collect();
        self.state.failed_tests = checks::failed_tests(&red).into_iter().take(100).collect();
        self.take_in(fate, after);
        run.say(&words::iteration(&iteration));
        emit(run, self.plan, "iteration", json!(iteration));
        self.state.history.push(iteration);
        self.note_changes().await.map(|()| (agent, fate))
    }

    async fn rule(
        &self,
        agent: &Record,
        subject: &Subject,
        after: &Judgement,
        has_edits: bool,
    ) -> Result<Ruling> {
        let plain =
            |fate| Ruling { fate, is_progress: fate == Fate::Kept, why: None, measured: None };
        let because = |fate| Ruling { why: after.verdict.why.clone(), ..plain(fate) };
        let has_given_up = self.state.gave_up.is_some();
        if self.plan.manifest.goal().is_some() {
            let ruling = match after.verdict.colour {
                _ if !has_edits => plain(Fate::Unchanged),
                Colour::Green => self.compare(subject, after).await?,
                _ => because(Fate::RolledBack),
            };
            return Ok(ruling);
        }
        let is_better = judge::trend(&self.now.readings, &after.readings) == Trend::Better;
        Ok(match after.verdict.colour {
            _ if has_given_up => plain(Fate::GaveUp),
            // Checks that passed anyway say nothing about a task that the agent has not finished.
            Colour::Green if self.state.started_green && agent.status != Status::Done => {
                plain(if has_edits { Fate::Kept } else { Fate::Unchanged })
            }
            Colour::Green => plain(Fate::Green),
            _ if !has_edits => plain(Fate::Unchanged),
            Colour::Bent => Ruling { is_progress: is_better, ..because(Fate::Bent) },
            _ => match judge::fate(&self.proven.readings, &self.now.readings, &after.readings) {
                Fate::Undecided => Ruling { is_progress: is_better, ..plain(Fate::Undecided) },
                fate => plain(fate),
            },
        })
    }

    /// Both trees are measured with the original tests and measuring script put back.
    async fn compare(&self, subject: &Subject, after: &Judgement) -> Result<Ruling> {
        let (goal, _) = self.plan.manifest.goal().expect("the loop has a goal");
        let best = subject.with_tree(&self.now.put_back);
        let lost = |why| Ruling { fate: Fate::RolledBack, is_progress: false, why, measured: None };
        if after.put_back == best.tree {
            return Ok(lost(Some("it changed only the tests or the measuring".into())));
        }
        Ok(match self.checker.compare(goal, &best, &subject.with_tree(&after.put_back)).await? {
            Ok((samples, true)) => {
                Ruling { fate: Fate::Kept, is_progress: true, why: None, measured: Some(samples) }
            }
            Ok((samples, false)) => {
                Ruling { measured: Some(samples), ..lost(Some("no gain beyond the noise".into())) }
            }
            Err(why) => lost(Some(why)),
        })
    }

    fn take_in(&mut self, fate: Fate, after: Judgement) {
        if matches!(fate, Fate::Kept | Fate::Undecided) {
            // Tests that did not compile at the start are counted from when they first ran.
            for (start, now) in self.start.iter_mut().zip(&after.readings) {
                let then = start.evidence.tally().unwrap_or_default();
                if !start.is_green()
                    && then.passed == 0
                    && now.evidence.tally().is_some_and(|now| now.ran() > then.ran())
                {
                    *start = now.clone();
                }
            }
        }
        if fate.is_proven() {
            self.proven = after.clone();
        }
        if fate != Fate::RolledBack {
            self.now = after;
        }
    }

    async fn run_agent(&mut self, number: u32, model: Option<&str>) -> Result<Record> {
        let run = self.run;
        match self.plan.source.as_deref().map(files::read_json) {
            Some(Ok(manifest)) => self.current = manifest,
            Some(Err(error)) => run.say(&format!("keeping the earlier rules and guide: {error}")),
            None => {}
        }
        while let Some((id, text)) = run.inbox.take() {
            run.inbox.settle(id, Ok(()));
            self.state.steers.push(text);
        }
        let mut task = Task { may_give_up: true, ..self.plan.agent_for(model) };
        if !self.checker.suite.limits.is_empty() {
            task.program = [confine::limits(&self.checker.suite.limits), task.program].concat();
        }
        let follow_up = self.follow_up.take();
        let earlier = follow_up.as_ref().and_then(|_| self.last_conversation(&task));
        let prompt = match (follow_up, &earlier) {
            (Some(message), Some(_)) => prompt::follow_up(&message, &self.now),
            (message, _) => {
                let message = message.filter(|message| !self.state.steers.contains(message));
                prompt::write(self.plan, &self.current, &self.state, &self.now, message.as_deref())
            }
        };
        task.resumes = earlier.as_ref().map(|job| job.name.clone());
        let slug = run.plan.slug_of_part(&number.to_string());
        let kind = Kind::Agent(Agent { prompt, task }.into());
        let mut draft = Draft::from(Plan { slug, ..Plan::new(kind, run.cwd.clone()) });
        draft.workspace.session = earlier.and_then(|job| job.workspace.session);

        let agent = part::launch(run, draft).await?;
        let ended = tokio::select! {
            ended = agent.follow(run, None) => ended,
            never = part::relay_steers(run, |text| self.state.steers.push(text)) => match never {},
        };
        run.inbox.hold();
        ended
    }

    /// The last iteration's agent, if this one can go on in its conversation.
    fn last_conversation(&self, task: &Task) -> Option<Record> {
        let job = self.run.store.read(&self.state.history.last()?.job).ok()??;
        let is_same = job.plan.kind.agent()?.task.profile.backend() == task.profile.backend();
        let has_begun = session::has_user_message(job.workspace.session.as_ref()?);
        (is_same && has_begun && job.workspace.cwd == self.run.cwd).then_some(job)
    }
}

fn shown(paths: Vec<PathBuf>) -> Vec<String> {
    paths.iter().take(100).map(|path| path.display().to_string()).collect()
}

fn last_failure(readings: &[Reading]) -> Option<String> {
    let lines: Vec<_> = checks::red(readings).next()?.output.lines().map(String::from).collect();
    Some(Excerpt::tail(&lines, LAST_FAILURE).text)
}
