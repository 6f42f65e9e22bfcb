//! A job that is a part of this one: a loop's iteration, or a member of a group. It posts no
//! notice, dies with this job, and its output and usage count as this job's.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::time::Duration;

use super::Run;
use super::run::PartState;
use crate::control::launch::{self, Launched, Tether};
use crate::control::plan::Draft;
use crate::control::wait::{self, Subscription};
use crate::control::{Caller, doorbell};
use crate::error::{Error, Result};
use crate::job::{Condition, Name, Record, Role, Status, Steering, Usage};
use crate::settings::Settings;
use crate::text::{Lines, listed};

pub struct Part {
    pub name: Name,
    tether: Tether,
}

pub async fn launch(run: &Run, draft: Draft) -> Result<Part> {
    let mut part = prepare(run, draft).await?;
    part.begin().await;
    Ok(part)
}

/// Launches a part that does no work until it is told to `begin`.
pub async fn prepare(run: &Run, mut draft: Draft) -> Result<Part> {
    let has_own_worktree = draft.plan.isolation.is_some() || draft.plan.kind.is_race();
    let inheritance =
        if has_own_worktree { run.callers.clone() } else { run.inheritance.borrow().clone() };
    let caller = Caller {
        agent_dir: run.store.agent_dir().to_owned(),
        store: run.store.clone(),
        dir: run.cwd.clone(),
        parent: run.record().parent.clone(),
        host: run.record().host.clone(),
        job: Some(run.name.clone()),
        item: None,
        tethers: true,
        is_model: false,
        plans_for_remote: false,
        inheritance: Some(inheritance.with(run.pool_variables.borrow().clone())),
    };
    let settings =
        Settings { notify: false, on_finish: None, linger: Duration::ZERO, ..run.settings.clone() };
    draft.plan.role = Role::Part;
    let Launched { record, tether, .. } = launch::launch_with(&caller, settings, draft).await?;
    account(run, &record);
    Ok(Part { name: record.name, tether })
}

impl Part {
    pub async fn begin(&mut self) {
        self.tether.begin().await;
    }

    /// Waits until it has left the queue, and returns whether that was to run.
    pub async fn starts(&self, run: &Run) -> bool {
        let mut changes = Subscription::new(&run.store, &self.name, true).await;
        while let Ok(Some(record)) = run.store.read(&self.name) {
            if record.status != Status::Queued || changes.next().await.is_err() {
                return record.running_at.is_some();
            }
        }
        false
    }

    /// Returns its final record. With a `label`, its output is marked line by line.
    pub async fn follow(self, run: &Run, label: Option<&str>) -> Result<Record> {
        let store = &run.store;
        let mut lines = Lines::default();
        let print =
            |line: &str| run.print(format!("[{}] {line}\n", label.unwrap_or_default()).as_bytes());
        let copy = async |chunk: &[u8]| {
            match label {
                _ if chunk.is_empty() => {
                    if let Ok(Some(record)) = store.read(&self.name) {
                        account(run, &record);
                    }
                }
                Some(_) => lines.push(chunk).iter().for_each(|line| print(line)),
                None => run.print(chunk),
            }
            run.output.log.settled().await;
            ControlFlow::<Infallible>::Continue(())
        };
        let ControlFlow::Continue(record) =
            wait::follow(store, &self.name, store.follow_log(&self.name)?, copy).await?;
        if let Some(line) = lines.unfinished() {
            print(&line);
        }
        account(run, &record);
        Ok(record)
    }
}

fn account(run: &Run, record: &Record) {
    let progress = &record.progress;
    let part = PartState {
        takes_steers: record.is_live() && record.plan.kind.steering() == Steering::Message,
        usage: progress.usage,
        delegated: progress.delegated,
        condition: progress.condition,
        // Leave out the calls of a group's members, which have their own rows and are too many to
        // show here.
        tool_call: if run.plan.kind.group().is_none() { progress.tool_call.clone() } else { None },
    };
    let mut parts = run.parts.borrow_mut();
    if parts.get(&record.name) != Some(&part) {
        parts.insert(record.name.clone(), part);
        let sum = |of: fn(&PartState) -> Option<Usage>| {
            parts.values().filter_map(of).reduce(|a, b| a + b)
        };
        run.note(|own| {
            own.usage = sum(|part| part.usage);
            own.delegated = sum(|part| part.delegated);
            own.condition = parts.values().find_map(|part| part.condition);
            own.tool_call = parts.values().find_map(|part| part.tool_call.clone());
        });
        run.save();
    }
}

/// Counts what the parts have used since they were last looked at, and returns their records.
pub fn account_all(run: &Run) -> Vec<Record> {
    let names: Vec<_> = run.parts.borrow().keys().cloned().collect();
    let parts = names.iter().filter_map(|name| run.store.read(name).ok()?);
    parts.inspect(|record| account(run, record)).collect()
}

/// Passes steers on to the parts that are live now, or to the one that is asking. One that none of
/// them takes is held until another part has started.
pub async fn relay_steers(run: &Run, mut passed_on: impl FnMut(String)) -> Infallible {
    run.inbox.open();
    loop {
        let (id, text) = run.inbox.next().await;
        account_all(run);
        let those = |test: fn(&PartState) -> bool| -> Vec<Name> {
            run.parts
                .borrow()
                .iter()
                .filter(|(_, part)| test(part))
                .map(|(name, _)| name.clone())
                .collect()
        };
        let asking = those(|part| part.condition == Some(Condition::Asking));
        if asking.len() > 1 {
            let unclear =
                Error::refused(format!("several members are asking: {}", listed(&asking)));
            run.inbox.settle(id, Err(unclear.hint("answer each by its own name")));
            continue;
        }
        let listening = if asking.is_empty() { those(|part| part.takes_steers) } else { asking };
        let mut is_taken = false;
        for name in listening {
            is_taken |= doorbell::steer(&run.store, &name, text.clone(), run.inbox.is_urgent(id))
                .await
                .is_some_and(|a| a.is_taken());
        }
        if !is_taken {
            run.inbox.hold();
            let mut changes = run.changes.subscribe();
            let known = run.parts.borrow().len();
            while run.parts.borrow().len() == known {
                _ = changes.changed().await;
            }
            run.inbox.open();
            continue;
        }
        run.inbox.settle(id, Ok(()));
        passed_on(text);
    }
}
