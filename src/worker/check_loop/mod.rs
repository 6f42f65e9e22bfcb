//! The loop worker: fresh agents take turns at a task until the checks are green. The checks
//! decide, and never the model.

mod checkpoints;
mod confinement;
mod judge;
mod prompt;
pub mod verdict;

use std::path::PathBuf;
use std::time::Instant;

use serde_json::{Value, json};

use self::checkpoints::Checkpoints;
use self::judge::Ladder;
use self::prompt::Situation;
use super::agent::limits;
use super::command::Turn;
use super::{Run, isolation, part};
use crate::checks::evidence::Trend;
use crate::checks::{self, CheckStatus, Reading};
use crate::error::Result;
use crate::job::agent::Agent;
use crate::job::check_loop::manifest::{Check, Manifest};
use crate::job::check_loop::{Iteration, Loop, LoopState, Verdict};
use crate::job::{FailureClass, Kind, Outcome, Plan, Record, Workspace, pool};
use crate::sys::blocking::{self, Offloaded};
use crate::sys::{self, files};
use crate::text::{count, listed};

struct CheckLoop<'a> {
    run: &'a Run,
    plan: &'a Loop,
    checkpoints: Offloaded<Checkpoints>,
    /// The manifest as it last was readable, for its `rules` and `guide`.
    current: Manifest,
    tolerated: Vec<String>,
    /// Those of the checks that count: when each first ran tests, at the last proven checkpoint,
    /// and with the files as they are.
    start: Vec<Reading>,
    proven: Vec<Reading>,
    now: Vec<Reading>,
    history: Vec<(Iteration, String)>,
    steers: Vec<String>,
}

pub async fn work(run: &Run, plan: &Loop) -> Result<Outcome> {
    let manifest = &plan.manifest;
    plan.unmet.iter().for_each(|unmet| run.say(unmet));
    let names: Vec<_> = manifest.checks.iter().map(|check| &check.name).collect();
    let facts = json!({"sensors": names, "models": manifest.ladder(), "max_iterations": manifest.max_iterations()});
    emit(run, plan, "run_start", facts);
    let checkpoints = checkpoints(run, plan).await?;
    let git = checkpoints.git.clone();
    let mut this = CheckLoop {
        run,
        plan,
        checkpoints: Offloaded::new(checkpoints),
        current: manifest.clone(),
        tolerated: Vec::new(),
        start: Vec::new(),
        proven: Vec::new(),
        now: Vec::new(),
        history: Vec::new(),
        steers: Vec::new(),
    };
    let Some(_alone) = isolation::claim_tree(run, &git)? else {
        return Ok(isolation::taken());
    };
    let Workspace { restarts, recovers, .. } = run.record().workspace.clone();
    if let Some(old) = recovers {
        this.checkpoints.with(move |all| all.recover(&old)).await?.inspect(|words| run.say(words));
    }
    if let Some(old) = restarts {
        this.checkpoints.with(move |all| all.catch_up(&old)).await?.inspect(|words| run.say(words));
    }
    let first = this.read_checks(0).await?;
    if manifest.baseline == Some(true) {
        this.tolerated = judge::tolerated(&first);
    }
    if let Some(objection) = judge::objection(&first, &this.tolerated) {
        return Ok(Outcome::exited(2).because(format!("refused: {objection}")));
    }
    this.now = this.counting(first);
    (this.start, this.proven) = (this.now.clone(), this.now.clone());
    this.publish();
    match this.iterate().await? {
        None => Ok(this.green()),
        Some(why) => this.retreat().await.map(|()| Outcome::failed(why)),
    }
}

async fn checkpoints(run: &Run, plan: &Loop) -> Result<Checkpoints> {
    let (store, job, scope) = (run.store.clone(), run.record().clone(), plan.manifest.scope()?);
    blocking::run(move || Checkpoints::new(store, job, scope)).await
}

impl CheckLoop<'_> {
    /// Returns why it has given up, unless it is green.
    async fn iterate(&mut self) -> Result<Option<String>> {
        let manifest = &self.plan.manifest;
        let models = manifest.ladder();
        let mut ladder = Ladder::new(models.len(), manifest.stall_patience.unwrap_or(2));
        while checks::red(&self.now).next().is_some() {
            let done = self.history.len() as u32;
            if done == manifest.max_iterations() {
                return Ok(Some(format!("still red after {}", count(done, "iteration"))));
            }
            if let Some(budget) = limits::exhausted(self.run) {
                return Ok(Some(format!("still red at {}", budget.limit)));
            }
            let before = self.now.clone();
            let (agent, verdict) = self.iteration(done + 1, models[ladder.rung]).await?;
            // The same model would only be refused again.
            let is_refused =
                agent.progress.failure.is_some_and(|class| class != FailureClass::Transient);
            let has_climbed = match agent.error.filter(|_| is_refused) {
                _ if verdict == Verdict::Green => false,
                Some(why) if !ladder.climb() => {
                    return Ok(Some(format!("still red, and its agent cannot work: {why}")));
                }
                Some(_) => true,
                None => ladder.after(match verdict {
                    Verdict::Undecided => judge::trend(&before, &self.now) == Trend::Better,
                    _ => verdict == Verdict::Kept,
                }),
            };
            if has_climbed {
                self.retreat().await?;
            }
        }
        Ok(None)
    }

    fn green(&self) -> Outcome {
        let manifest = &self.plan.manifest;
        let uncounted = self
            .start
            .iter()
            .zip(&self.now)
            .filter(|(start, _)| start.evidence.tally().unwrap_or_default().passed == 0);
        let skipped = uncounted
            .map(|(start, now)| {
                now.evidence
                    .tally()
                    .unwrap_or_default()
                    .skipped
                    .saturating_sub(start.evidence.tally().unwrap_or_default().skipped)
            })
            .sum();
        self.run.note(|progress| {
            progress.loop_state.get_or_insert_default().unexplained_skips =
                Some(skipped).filter(|&count| count > 0)
        });
        match judge::fewer_tests(&self.start, &self.now)
            .filter(|_| manifest.allow_fewer_tests != Some(true))
        {
            Some(doubt) => {
                self.run.note(|progress| {
                    progress.loop_state.get_or_insert_default().doubt = Some(doubt.clone())
                });
                Outcome::awaiting_review().because(doubt)
            }
            None if manifest.human_gate == Some(true) => Outcome::awaiting_review(),
            None => Outcome::exited(0),
        }
    }

    /// Takes back the undecided iterations since the last proven one.
    async fn retreat(&mut self) -> Result<()> {
        let last = self.history.len() as u32;
        let retreat = move |all: &mut Checkpoints| {
            all.retreat(last).map(|saved| (saved, all.rescued.clone()))
        };
        let (saved, rescued) = self.checkpoints.with(retreat).await?;
        self.now = self.proven.clone();
        let Some(saved) = saved else { return Ok(()) };
        self.run.say(&format!("back to the last proven checkpoint; the rest is saved as {saved}"));
        let since = self
            .history
            .iter_mut()
            .map(|(it, _)| it)
            .rev()
            .take_while(|it| it.verdict != Verdict::Kept);
        for it in since.filter(|it| it.verdict == Verdict::Undecided && it.taken_back.is_none()) {
            (it.taken_back, it.rescued) = (Some(saved.clone()), rescued.clone());
        }
        self.note_changes().await
    }

    async fn note_changes(&self) -> Result<()> {
        let changes = self.checkpoints.with(Checkpoints::all_changes).await?;
        self.run.note(|progress| progress.changes = Some(changes));
        self.publish();
        Ok(())
    }

    async fn iteration(&mut self, number: u32, model: Option<&str>) -> Result<(Record, Verdict)> {
        let (run, most) = (self.run, self.plan.manifest.max_iterations());
        run.say(&format!(
            "iteration {number} of {most}, on {}",
            model.unwrap_or("the default model")
        ));
        emit(run, self.plan, "iteration_start", json!({"iteration": number, "model": model}));
        self.enter(number, "agent");
        self.checkpoints.with(Checkpoints::begin).await?;
        let agent = self.run_agent(number, model).await?;

        let reverted = self.checkpoints.with(move |all| all.enforce_scope(number)).await?;
        let edited = self.checkpoints.with(|all| all.edited()).await?;
        let readings = self.read_checks(number).await?;
        let after = self.counting(readings);
        let verdict = judge::verdict(&self.proven, &self.now, &after, !edited.is_empty());
        let own = edited.clone();
        self.checkpoints.with(move |all| all.settle(number, verdict, own)).await?;
        let (saved, unprotected, rescued) = self
            .checkpoints
            .with(|all| (all.saved(), all.unprotected.clone(), all.rescued.clone()))
            .await;
        let shown = |paths: Vec<PathBuf>| {
            paths.iter().take(100).map(|path| path.display().to_string()).collect()
        };
        let iteration = Iteration {
            iteration: number,
            job: agent.name.clone(),
            model: agent.model().or(model).map(String::from),
            verdict,
            red: red_names(&after),
            changed: shown(edited),
            reverted: shown(reverted),
            saved,
            taken_back: None,
            unprotected: shown(unprotected),
            rescued,
            error: agent.error.clone(),
            usage: agent.progress.usage.unwrap_or_default(),
        };
        // Tests that did not compile at the start are counted from when they first ran.
        for (start, now) in self.start.iter_mut().zip(&after) {
            let (then, ran) = (
                start.evidence.tally().unwrap_or_default(),
                now.evidence.tally().unwrap_or_default().ran(),
            );
            if then.passed == 0
                && ran > then.ran()
                && ![Verdict::RolledBack, Verdict::Green].contains(&verdict)
            {
                *start = now.clone();
            }
        }
        match verdict {
            Verdict::Green | Verdict::Kept => (self.proven, self.now) = (after.clone(), after),
            Verdict::Undecided | Verdict::Unchanged => self.now = after,
            Verdict::RolledBack => {}
        }
        run.say(&verdict::iteration(&iteration));
        emit(run, self.plan, "iteration", json!(iteration));
        self.history.push((iteration, agent.progress.result.clone().unwrap_or_default()));
        self.note_changes().await.map(|()| (agent, verdict))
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
            self.steers.push(text);
        }
        let situation = Situation {
            red: checks::red(&self.now).collect(),
            history: &self.history,
            steers: &self.steers,
        };
        let prompt = prompt::write(self.plan, &self.current, &situation);
        let mut task = self.plan.agent_for(model);
        task.program = confinement::of_agent(self.plan, &task);
        let slug = run.plan.slug_of_part(&number.to_string());
        let plan =
            Plan { slug, ..Plan::new(Kind::Agent(Agent { prompt, task }.into()), run.cwd.clone()) };

        let agent = part::launch(run, plan).await?;
        let ended = tokio::select! {
            ended = agent.follow(run, None) => ended,
            never = part::relay_steers(run, |text| self.steers.push(text)) => match never {},
        };
        run.inbox.hold();
        ended
    }

    /// Premises are read only the first time.
    async fn read_checks(&self, iteration: u32) -> Result<Vec<Reading>> {
        let (run, manifest) = (self.run, &self.plan.manifest);
        let mut readings: Vec<Reading> = Vec::new();
        for check in manifest.checks.iter().filter(|check| iteration == 0 || !check.is_premise()) {
            let began = Instant::now();
            let holds_it_up =
                |r: &Reading| r.status != CheckStatus::Green && check.after.contains(&r.check.name);
            let reading = if readings.iter().any(holds_it_up) {
                Reading::skipped(check.clone())
            } else {
                self.enter(iteration, &check.name);
                self.read_check(check).await?
            };
            let status = json!(reading.status);
            run.say(&format!("check {}: {}", check.name, status.as_str().unwrap_or_default()));
            if reading.status == CheckStatus::Red {
                run.print(format!("{}\n", reading.output).as_bytes());
            }
            let (ok, ms) =
                (reading.status == CheckStatus::Green, began.elapsed().as_millis() as u64);
            let facts = json!({"iteration": iteration, "name": check.name, "state": status, "ok": ok, "duration_ms": ms});
            emit(run, self.plan, "sensor", facts);
            readings.push(reading);
        }
        Ok(readings)
    }

    async fn read_check(&self, check: &Check) -> Result<Reading> {
        let run = self.run;
        let mut command = confinement::of_check(run, self.plan, check)?;
        let needs = pool::needs(&[], Some(&check.cmd), &run.settings.pools)?;
        let turn = Turn::take(run, 0, &needs).await?;
        turn.apply(&mut command);
        let limit = self.plan.manifest.timeout_of(check);
        let reading =
            checks::command::read(&run.children, command, check, limit, run.settings.kill_grace)
                .await;
        turn.end();
        reading
    }

    fn counting(&self, mut readings: Vec<Reading>) -> Vec<Reading> {
        readings.retain(|Reading { check, .. }| {
            !check.is_premise() && !self.tolerated.contains(&check.name)
        });
        readings
    }

    fn enter(&self, iteration: u32, phase: &str) {
        self.run.note(|progress| {
            let loop_state = progress.loop_state.get_or_insert_default();
            (loop_state.iteration, loop_state.phase) = (iteration, Some(phase.to_owned()));
        });
        self.run.save();
    }

    fn publish(&self) {
        let history: Vec<_> = self.history.iter().map(|(iteration, _)| iteration.clone()).collect();
        let (iteration, tolerated) = (history.len() as u32, self.tolerated.clone());
        let loop_state = LoopState {
            iteration,
            phase: None,
            red: red_names(&self.now),
            tolerated,
            history,
            ..LoopState::default()
        };
        self.run.note(|progress| progress.loop_state = Some(loop_state));
        self.run.save();
    }
}

pub fn conclude(run: &Run, plan: &Loop, outcome: &Outcome) {
    let loop_state = run.note(|progress| progress.loop_state.clone()).unwrap_or_default();
    let mut words = verdict::of_loop(plan, &loop_state, outcome);
    let checks_now =
        plan.source.as_deref().map(|file| files::read_json(file).and_then(Manifest::checked));
    let is_edited = |now: Manifest| {
        now.checks.iter().any(|s| !plan.manifest.checks.iter().any(|own| own.cmd == s.cmd))
    };
    let edited = checks_now.is_some_and(|now| now.is_ok_and(is_edited));
    let edited = edited.then(|| {
        "Note: the manifest's checks were edited meanwhile. That had no effect on this loop.".into()
    });
    let caveats = run.worktree().into_iter().flat_map(|tree| tree.runtime.caveats);
    words.extend(caveats.map(|caveat| format!("\nNote: {caveat}.")));
    words.extend(edited.map(|line: String| format!("\n{line}")));
    run.note(|progress| {
        progress.result = Some(words);
    });
    let Outcome { status, exit_code, error } = outcome;
    let facts = json!({"status": status, "exit_code": exit_code, "error": error, "iterations": loop_state.history.len(), "red": loop_state.red});
    emit(run, plan, "run_end", facts);
}

/// Enforces the scope on an iteration that was cut short.
pub async fn tidy(run: &Run, plan: &Loop) {
    if run.note(|progress| progress.loop_state.as_ref().is_some_and(|state| state.phase.is_some()))
    {
        let name = run.name.clone();
        let catch_up = async {
            let mut checkpoints = checkpoints(run, plan).await?;
            blocking::run(move || checkpoints.catch_up(&name)).await
        };
        let words = catch_up.await.unwrap_or_else(|error| Some(error.to_string()));
        run.note(|progress| {
            progress.result.get_or_insert_default().extend(words.map(|line| format!("\n{line}")))
        });
    }
}

fn red_names(readings: &[Reading]) -> Vec<String> {
    checks::red(readings).map(|reading| reading.check.name.clone()).collect()
}

fn emit(run: &Run, plan: &Loop, kind: &str, mut event: Value) {
    // An iteration's own `job` is its agent's.
    (event["type"], event["at"], event["loop"]) = (kind.into(), sys::now().into(), json!(run.name));
    let own = run.store.job_dir(&run.name).join("events.jsonl");
    for file in [&own].into_iter().chain(&plan.events) {
        if let Err(cause) = files::append(file, format!("{event}\n").as_bytes()) {
            run.say(&format!("cannot write to {}: {cause}", listed(&[file.display()])));
        }
    }
}
