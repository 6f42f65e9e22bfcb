//! The loop worker: fresh agents take turns at a task until the checks are green. The checks
//! decide, and never the model.

mod checkpoints;
mod ending;
mod events;
mod iteration;
mod judge;
mod landing;
mod prompt;
pub mod remote;
mod start;
pub mod words;

use serde_json::json;

use self::checkpoints::Checkpoints;
use self::events::emit;
use self::judge::Ladder;
use super::agent::limits;
use super::checking::{CheckEvent, Checker, Judgement, Place, Subject};
use super::{Run, isolation};
use crate::checks::{self, Reading};
use crate::error::Result;
use crate::job::check_loop::manifest::Manifest;
use crate::job::check_loop::{Fate, Loop, LoopState};
use crate::job::{Colour, FailureClass, Outcome, Record, Verdict};
use crate::sys::blocking::{self, Offloaded};
use crate::sys::files;
use crate::sys::git::Git;
use crate::worktree;

struct CheckLoop<'a> {
    run: &'a Run,
    plan: &'a Loop,
    checkpoints: Offloaded<Checkpoints>,
    checker: Checker<'a>,
    /// The last readable version of the manifest, for its `rules` and `guide`.
    current: Manifest,
    /// What goes into the record.
    state: LoopState,
    /// The readings from when each check first ran tests.
    start: Vec<Reading>,
    /// The judgements at the last proven checkpoint, and of the files as they are.
    proven: Judgement,
    now: Judgement,
    /// The next message for the last agent, in its own conversation.
    follow_up: Option<String>,
    found_flaky: Option<Verdict>,
}

/// Why no further iteration follows.
enum LoopEnd {
    Green,
    Flaky,
    GaveUp,
    /// As in "after 10 iterations".
    Limit(String),
    /// Why its last model cannot work.
    Refused(String),
}

pub async fn work(run: &Run, plan: &Loop) -> Result<Outcome> {
    let manifest = &plan.manifest;
    plan.unmet.iter().for_each(|unmet| run.say(unmet));
    let names: Vec<_> = manifest.checks.iter().map(|check| &check.name).collect();
    let facts = json!({"sensors": names, "models": manifest.ladder(), "max_iterations": plan.max_iterations()});
    emit(run, plan, "run_start", facts);
    if has_landed_before(run).await {
        return Ok(Outcome::exited(0));
    }
    let checkpoints = checkpoints(run, plan).await?;
    let git = checkpoints.git.clone();
    let Some(_alone) = isolation::claim_tree(run, &git)? else {
        return Ok(isolation::taken());
    };
    run.say(&plan.stops());
    let mut this = CheckLoop {
        run,
        plan,
        checkpoints: Offloaded::new(checkpoints),
        checker: checker(run, plan, git),
        current: manifest.clone(),
        state: LoopState::default(),
        start: Vec::new(),
        proven: Judgement::default(),
        now: Judgement::default(),
        follow_up: None,
        found_flaky: None,
    };
    if let Some(objection) = this.begin().await? {
        return Ok(Outcome::exited(2).because(format!("refused: {objection}")));
    }
    this.finish().await
}

/// Whether the job that this one recovers was interrupted only after its work had landed.
async fn has_landed_before(run: &Run) -> bool {
    let Some(plan) = &run.plan.landing else { return false };
    let job = run.record().clone();
    if !Box::pin(super::landing::finish_earlier(run, plan, &job)).await {
        return false;
    }
    let mut earlier = run.store.recovered_runs(&job).map(|old| old.progress);
    if let Some(old) = earlier.find(|old| old.loop_state.is_some()) {
        run.note(|progress| {
            progress.loop_state = old.loop_state;
            progress.verdict = old.verdict;
        });
    }
    true
}

async fn checkpoints(run: &Run, plan: &Loop) -> Result<Checkpoints> {
    let store = run.store.clone();
    let job = run.record().clone();
    let scope = plan.manifest.scope()?;
    blocking::run(move || Checkpoints::new(store, job, scope)).await
}

fn checker<'a>(run: &'a Run, plan: &'a Loop, git: Git) -> Checker<'a> {
    let subdir = run.cwd.strip_prefix(&git.top).unwrap_or("".as_ref());
    let suite = plan.suite(subdir);
    let checkout = run.worktree().map_or(git, |tree| Git::at(tree.checkout));
    let mut checker = Checker::new(run, suite, checkout);
    checker.observer = Box::new(move |step| match step {
        CheckEvent::Began(check) => enter(run, &check.name),
        CheckEvent::Read(reading, time) => events::of_reading(run, plan, reading, time),
    });
    checker
}

fn enter(run: &Run, phase: &str) {
    run.note(|progress| progress.loop_state.get_or_insert_default().phase = Some(phase.into()));
    run.save();
}

impl CheckLoop<'_> {
    /// What would land now, and the ignored files that have been written beside it.
    async fn subject(&self) -> Result<(Subject, Vec<String>)> {
        let Some(tree) = self.run.worktree() else {
            let base = self.state.base.clone().expect("`begin` has made it");
            let tree = self.checkpoints.with(Checkpoints::take).await?;
            return Ok((Subject { tree, base, place: Place::Here }, Vec::new()));
        };
        blocking::run(move || {
            let work = worktree::work(&tree)?;
            let ignored = work.ignored(&tree).iter().map(|it| it.display().to_string()).collect();
            let place = Place::Clean(Some(tree.path));
            Ok((Subject { tree: work.tree, base: tree.base, place }, ignored))
        })
        .await
    }

    async fn base_tree(&self, subject: &Subject) -> Result<String> {
        let base = subject.base.clone();
        self.checkpoints.with(move |all| all.git.tree_of(&base)).await
    }

    /// The iterations that count towards the limit. A resume starts the count again.
    fn own_iterations(&self) -> u32 {
        self.state.history.len() as u32 - self.state.earlier_iterations
    }

    async fn iterate(&mut self) -> Result<LoopEnd> {
        let manifest = &self.plan.manifest;
        let models = manifest.ladder();
        let mut ladder = Ladder::new(models.len(), manifest.stall_patience.unwrap_or(2));
        if self.is_finished().await? {
            return Ok(LoopEnd::Green);
        }
        loop {
            if let Some(limit) = self.limit_reached() {
                return Ok(LoopEnd::Limit(limit));
            }
            let (agent, fate) = self.iteration(models[ladder.rung]).await?;
            match fate {
                Fate::Green => return Ok(LoopEnd::Green),
                _ if self.state.gave_up.is_some() => return Ok(LoopEnd::GaveUp),
                _ if self.now.verdict.colour == Colour::Flaky => return Ok(LoopEnd::Flaky),
                _ => {}
            }
            // The same model would only be refused again.
            let has_climbed = match refusal(&agent) {
                Some(why) if !ladder.climb() => return Ok(LoopEnd::Refused(why.to_owned())),
                Some(_) => true,
                None => ladder.after(self.state.history.last().is_some_and(|it| it.is_progress)),
            };
            if has_climbed {
                self.retreat().await?;
            }
        }
    }

    /// Whether the files as they are need no agent.
    async fn is_finished(&self) -> Result<bool> {
        if !self.now.verdict.is_green()
            || self.follow_up.is_some()
            || self.plan.manifest.goal().is_some()
        {
            return Ok(false);
        }
        let is_tried = self.state.history.last().is_some_and(|it| it.fate == Fate::Green);
        Ok(!self.state.started_green || is_tried && !self.is_unchanged().await?)
    }

    /// Whether the files are as they were before any work.
    async fn is_unchanged(&self) -> Result<bool> {
        let subject = self.subject().await?.0;
        Ok(subject.tree == self.base_tree(&subject).await?)
    }

    /// In words such as "after 10 iterations".
    fn limit_reached(&self) -> Option<String> {
        let run = self.run;
        if let Some(budget) = limits::exhausted(run) {
            return Some(format!("at {}", budget.limit));
        }
        // A budget can only be the limit if the agents are seen to draw on it.
        let is_spending =
            run.lineage.accounts.iter().any(|it| it.budget.counts(&run.store.spent(&it.job)));
        let own = &self.state.history[self.state.earlier_iterations as usize..];
        judge::limit_reached(self.plan, own, is_spending)
    }

    /// Takes back the undecided iterations since the last proven one.
    async fn retreat(&mut self) -> Result<()> {
        let last = self.state.history.len() as u32;
        let retreat = move |all: &mut Checkpoints| {
            all.retreat(last).map(|saved| (saved, all.rescued.clone()))
        };
        let (saved, rescued) = self.checkpoints.with(retreat).await?;
        let Some(saved) = saved else { return Ok(()) };
        self.now = self.proven.clone();
        self.run.say(&format!("back to the last proven checkpoint; the rest is saved as {saved}"));
        let since = self.state.history.iter_mut().rev().take_while(|it| !it.fate.is_proven());
        for it in since.filter(|it| it.fate.is_pending() && it.taken_back.is_none()) {
            it.taken_back = Some(saved.clone());
            it.rescued = rescued.clone();
        }
        self.note_changes().await
    }

    async fn note_changes(&mut self) -> Result<()> {
        let changes = self.checkpoints.with(Checkpoints::all_changes).await?;
        self.run.note(|progress| progress.changes = Some(changes));
        self.publish();
        Ok(())
    }

    fn publish(&mut self) {
        let verdict = &self.now.verdict;
        self.state.iteration = self.state.history.len() as u32;
        self.state.red = red_names(&self.now.readings);
        self.state.doubt = if verdict.colour == Colour::Bent { verdict.why.clone() } else { None };
        self.run.note(|progress| {
            progress.loop_state = Some(self.state.clone());
            progress.verdict = Some(verdict.clone());
        });
        self.run.save();
    }
}

/// Why the agent's provider or program will not work for it.
fn refusal(agent: &Record) -> Option<&str> {
    match agent.progress.failure? {
        FailureClass::Transient => None,
        _ => agent.error.as_deref(),
    }
}

fn red_names(readings: &[Reading]) -> Vec<String> {
    checks::red(readings).map(|reading| reading.check.name.clone()).collect()
}

pub fn conclude(run: &Run, plan: &Loop, outcome: &Outcome) {
    run.store.leave_items(&run.name, &run.processes.mark);
    let loop_state = run.note(|progress| progress.loop_state.clone()).unwrap_or_default();
    if loop_state.phase.is_some() {
        // An agent may have edited the files since the last verdict.
        run.note(|progress| progress.verdict = None);
    }
    let mut lines = words::of_loop(&run.record(), plan, outcome);
    let checks_now =
        plan.source.as_deref().map(|file| files::read_json(file).and_then(Manifest::checked));
    let is_edited = |now: Manifest| {
        now.checks.iter().any(|s| !plan.manifest.checks.iter().any(|own| own.cmd == s.cmd))
    };
    let caveats = run.worktree().into_iter().flat_map(|tree| tree.runtime.caveats);
    lines.extend(caveats.map(|caveat| format!("Note: {caveat}.")));
    if checks_now.is_some_and(|now| now.is_ok_and(is_edited)) {
        lines.push(
            "Note: the manifest's checks were edited meanwhile. That had no effect on this loop."
                .into(),
        );
    }
    run.note(|progress| progress.result = Some(lines.join("\n")));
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
