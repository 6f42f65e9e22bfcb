//! The loop worker: fresh agents take turns at a task until the sensors are green. The sensors
//! decide, and never the model.

mod checkpoints;
pub mod judge;
mod prompt;
pub mod sensors;
pub mod verdict;

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use self::checkpoints::Checkpoints;
use self::judge::{Ladder, Reading, SensorStatus};
use self::prompt::Situation;
use super::{Run, isolation, part};
use crate::error::Result;
use crate::job::agent::Agent;
use crate::job::sensor_loop::manifest::{Manifest, Sensor};
use crate::job::sensor_loop::{Iteration, Loop, LoopState, Verdict};
use crate::job::{FailureClass, Kind, Outcome, Plan, Record, name};
use crate::sys::blocking::{self, Offloaded};
use crate::sys::git::Git;
use crate::sys::{self, confine, files, shell};
use crate::text::{count, listed};

struct SensorLoop<'a> {
    run: &'a Run,
    plan: &'a Loop,
    checkpoints: Offloaded<Checkpoints>,
    git: Git,
    /// The manifest as it last was readable, for its `rules` and `guide`.
    current: Manifest,
    tolerated: Vec<String>,
    /// With the work that is kept.
    red: Vec<Reading>,
    history: Vec<(Iteration, String)>,
    steers: Vec<String>,
}

pub async fn work(run: &Run, plan: &Loop) -> Result<Outcome> {
    let manifest = &plan.manifest;
    plan.unmet.iter().for_each(|unmet| run.say(unmet));
    let names: Vec<_> = manifest.sensors.iter().map(|sensor| &sensor.name).collect();
    let facts = json!({"sensors": names, "models": manifest.ladder(), "max_iterations": manifest.max_iterations()});
    emit(run, plan, "run_start", facts);
    let checkpoints = checkpoints(run, plan).await?;
    let mut this = SensorLoop {
        run,
        plan,
        git: checkpoints.git.clone(),
        checkpoints: Offloaded::new(checkpoints),
        current: manifest.clone(),
        tolerated: Vec::new(),
        red: Vec::new(),
        history: Vec::new(),
        steers: Vec::new(),
    };
    let Some(_alone) = isolation::claim_tree(run, &this.git)? else {
        return Ok(isolation::taken());
    };
    let restarts = run.record().workspace.restarts.clone();
    if let Some(old) = restarts {
        this.checkpoints.with(move |all| all.catch_up(&old)).await?.inspect(|words| run.say(words));
    }
    let first = this.read_sensors(0).await?;
    if let Some(objection) = judge::objection(&first) {
        return Ok(Outcome::exited(2).because(format!("refused: {objection}")));
    }
    if manifest.baseline == Some(true) {
        this.tolerated = judge::tolerated(&first);
    }
    this.red = this.in_the_way(first);
    this.publish();
    this.iterate().await
}

async fn checkpoints(run: &Run, plan: &Loop) -> Result<Checkpoints> {
    let (store, job, scope) = (run.store.clone(), run.record().clone(), plan.manifest.scope()?);
    blocking::run(move || Checkpoints::new(store, job, scope)).await
}

impl SensorLoop<'_> {
    async fn iterate(mut self) -> Result<Outcome> {
        let manifest = &self.plan.manifest;
        let models = manifest.ladder();
        let mut ladder = Ladder::new(models.len(), manifest.stall_patience.unwrap_or(2));
        for number in 1..=manifest.max_iterations() {
            if self.red.is_empty() {
                break;
            }
            let (agent, verdict) = self.iteration(number, models[ladder.rung]).await?;
            // The same model would only be refused again.
            match agent.error.filter(|_| {
                agent.progress.failure.is_some_and(|class| class != FailureClass::Transient)
            }) {
                Some(why) if verdict != Verdict::Green && !ladder.climb() => {
                    return Ok(Outcome::failed(format!(
                        "still red, and its agent cannot work: {why}"
                    )));
                }
                Some(_) => {}
                None => ladder.after(verdict),
            }
        }
        Ok(match (self.red.is_empty(), manifest.human_gate) {
            (true, Some(true)) => Outcome::awaiting_review(),
            (true, _) => Outcome::exited(0),
            (false, _) => Outcome::failed(format!(
                "still red after {}",
                count(self.history.len(), "iteration")
            )),
        })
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
        let readings = self.read_sensors(number).await?;
        let red = self.in_the_way(readings);
        let verdict = judge::verdict(&self.red, &red, !edited.is_empty());
        if verdict == Verdict::RolledBack {
            let edited = edited.clone();
            self.checkpoints.with(move |all| all.roll_back(number, &edited)).await?;
        }
        let shown = |paths: Vec<PathBuf>| {
            paths.iter().take(100).map(|path| path.display().to_string()).collect()
        };
        let iteration = Iteration {
            iteration: number,
            job: agent.name.clone(),
            model: agent.model().map(String::from),
            verdict,
            red: names(&red),
            changed: shown(edited),
            reverted: shown(reverted),
            saved: self.checkpoints.with(|all| all.saved()).await,
            error: agent.error.clone(),
            usage: agent.progress.usage.unwrap_or_default(),
        };
        if verdict != Verdict::RolledBack {
            self.red = red;
        }
        run.say(&verdict::iteration(&iteration));
        emit(run, self.plan, "iteration", json!(iteration));
        self.history.push((iteration, agent.progress.result.clone().unwrap_or_default()));
        let changes = self.checkpoints.with(|all| all.all_changes()).await?;
        run.note(|progress| progress.changes = Some(changes));
        self.publish();
        Ok((agent, verdict))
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
        let situation = Situation { red: &self.red, history: &self.history, steers: &self.steers };
        let prompt = prompt::write(self.plan, &self.current, &situation);
        let mut task = self.plan.agent.clone();
        task.profile.model = model.map(String::from).or(task.profile.model);
        task.program = [self.limits(), self.sandbox().await?, task.program].concat();
        let slug = name::slug(&format!("{}-{number}", run.plan.slug));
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

    fn limits(&self) -> Vec<String> {
        let limits = self.plan.manifest.limits.as_ref().filter(|_| self.plan.limited);
        limits.map(|limits| confine::limits(&limits.properties())).unwrap_or_default()
    }

    async fn sandbox(&self) -> Result<Vec<String>> {
        if !self.plan.sandboxed {
            return Ok(Vec::new());
        }
        let git = &self.git;
        let programs =
            self.plan.agent.program.iter().map(String::as_str).chain([sys::own_binary()?]);
        let visible: Vec<_> = programs.map(PathBuf::from).chain([git.top.clone()]).collect();
        let sealed =
            [self.checkpoints.with(|all| all.git.common_dir()).await?, git.top.join(".git")];
        Ok(confine::sandbox(&[self.run.store.agent_dir(), &git.top], &visible, &sealed))
    }

    /// Premises are read only the first time.
    async fn read_sensors(&self, iteration: u32) -> Result<Vec<Reading>> {
        let (run, manifest) = (self.run, &self.plan.manifest);
        let mut readings: Vec<Reading> = Vec::new();
        for sensor in
            manifest.sensors.iter().filter(|sensor| iteration == 0 || !sensor.is_premise())
        {
            let began = Instant::now();
            let holds_it_up = |r: &Reading| {
                r.status != SensorStatus::Green && sensor.after.contains(&r.sensor.name)
            };
            let reading = if readings.iter().any(holds_it_up) {
                Reading::skipped(sensor.clone())
            } else {
                self.enter(iteration, &sensor.name);
                sensors::read(
                    &run.children,
                    self.command(sensor)?,
                    sensor,
                    manifest.timeout_of(sensor),
                )
                .await?
            };
            let status = json!(reading.status);
            run.say(&format!("sensor {}: {}", sensor.name, status.as_str().unwrap_or_default()));
            if reading.status == SensorStatus::Red {
                run.print(format!("{}\n", reading.output).as_bytes());
            }
            let (ok, ms) =
                (reading.status == SensorStatus::Green, began.elapsed().as_millis() as u64);
            let facts = json!({"iteration": iteration, "name": sensor.name, "state": status, "ok": ok, "duration_ms": ms});
            emit(run, self.plan, "sensor", facts);
            readings.push(reading);
        }
        Ok(readings)
    }

    fn command(&self, sensor: &Sensor) -> Result<Command> {
        let (run, limits) = (self.run, self.limits());
        let mut command = run.command(limits.first().map_or("bash", String::as_str));
        if limits.is_empty() {
            shell::run_script(&mut command, &sensor.cmd);
        } else {
            // Through a file, since systemd-run may expand the variables in its arguments.
            let file = run.store.job_dir(&run.name).join("sensor");
            files::replace(&file, sensor.cmd.as_bytes())
                .map_err(run.store.cannot("write a script"))?;
            command.args(&limits[1..]).arg("bash").arg(file);
        }
        Ok(command)
    }

    fn in_the_way(&self, mut readings: Vec<Reading>) -> Vec<Reading> {
        readings.retain(|r| {
            r.status != SensorStatus::Green && !self.tolerated.contains(&r.sensor.name)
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
        let loop_state =
            LoopState { iteration, phase: None, red: names(&self.red), tolerated, history };
        self.run.note(|progress| progress.loop_state = Some(loop_state));
        self.run.save();
    }
}

pub fn conclude(run: &Run, plan: &Loop, outcome: &Outcome) {
    let loop_state = run.note(|progress| progress.loop_state.clone()).unwrap_or_default();
    let mut words = verdict::of_loop(plan, &loop_state, outcome);
    let sensors_now =
        plan.source.as_deref().map(|file| files::read_json(file).and_then(Manifest::checked));
    let is_edited = |now: Manifest| {
        now.sensors.iter().any(|s| !plan.manifest.sensors.iter().any(|own| own.cmd == s.cmd))
    };
    let edited = sensors_now.is_some_and(|now| now.is_ok_and(is_edited));
    let edited = edited.then(|| {
        "Note: the manifest's sensors were edited meanwhile. That had no effect on this loop."
            .into()
    });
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

fn names(readings: &[Reading]) -> Vec<String> {
    readings.iter().map(|reading| reading.sensor.name.clone()).collect()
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
