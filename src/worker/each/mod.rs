//! The list worker: one command or one agent for each item, a few at a time. A command runs right
//! under this wrapper, since a pane of its own would take longer than many an item does.

mod words;

use std::convert::Infallible;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::{Run, bash, part};
use crate::control::pools::queue;
use crate::control::pools::share::Share;
use crate::control::pools::ticket::Ticket;
use crate::error::{Context, OrLog, Result};
use crate::job::each::Totals;
use crate::job::{Bash, Each, Item, Kind, Outcome, Plan, Status, name};
use crate::store::log::LogWriter;
use crate::sys::{blocking, files};
use crate::text::Lines;

/// The least time between two records, however fast the items end.
const PACE: Duration = Duration::from_millis(250);

pub async fn work(run: &Run, each: &Each) -> Result<Outcome> {
    let (store, name, items) = (run.store.clone(), run.name.clone(), run.items.borrow().clone());
    blocking::run(move || store.take_over_item_logs(&name, &items)).await;
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let parallel = if each.parallel == 0 { cores() } else { each.parallel };
    let run_item = async |number: usize| {
        let item = run.items.borrow()[number - 1].clone();
        let ended = match &each.item.kind {
            Kind::Bash(command) => run_command(run, &each.item, command, &item).await,
            _ => run_agent(run, &each.item, &item).await,
        };
        let Outcome { status, exit_code, error } =
            ended.unwrap_or_else(|error| Outcome::failed(error.to_string()));
        set(run, number, |item| {
            (item.status, item.exit_code, item.error) = (status, exit_code, error)
        })
        .or_log("note an item's end");
    };
    let due = || {
        run.items
            .borrow()
            .iter()
            .filter(|item| item.status.is_live())
            .map(|item| item.number)
            .collect::<Vec<_>>()
    };
    let all = async {
        // A recovery may queue more meanwhile.
        while let due @ [_, ..] = &due()[..] {
            stream::iter(due.iter().copied()).for_each_concurrent(parallel, &run_item).await;
        }
    };
    let steers = async {
        loop {
            // One that nobody takes is held, until another agent may have started.
            _ = tokio::time::timeout(Duration::from_secs(10), part::relay_steers(run, drop)).await;
        }
    };
    tokio::select! {
        () = all => {}
        never = publish(run) => match never {},
        () = steers, if each.item.kind.agent().is_some() => {}
    }
    Ok(outcome(run))
}

pub(super) fn outcome(run: &Run) -> Outcome {
    let Totals { failed, total, .. } = Totals::of(&run.items.borrow());
    if failed == 0 {
        Outcome::exited(0)
    } else {
        Outcome::failed(format!("{failed} of {total} items failed"))
    }
}

/// Returns whether the work is still going on, and so will get to them.
pub fn requeue_half_run(run: &Run) -> bool {
    let items = run.items.borrow().clone();
    let is_at_work = items.iter().any(|item| item.status.is_live());
    for item in items.into_iter().filter(|item| is_at_work && item.status == Status::Lost) {
        set(run, item.number, |own| *own = Item::queued(item.number, item.text))
            .or_log("queue an item");
    }
    is_at_work
}

pub(super) fn set(run: &Run, number: usize, change: impl FnOnce(&mut Item)) -> Result<()> {
    let items = &mut run.items.borrow_mut()[number - 1..number];
    change(&mut items[0]);
    run.changes.send_replace(());
    run.store.note_items(&run.name, items)
}

async fn publish(run: &Run) -> Infallible {
    let mut changes = run.changes.subscribe();
    loop {
        let totals = Some(Totals::of(&run.items.borrow()));
        if run.note(|progress| std::mem::replace(&mut progress.items, totals)) != totals {
            run.save();
        }
        tokio::time::sleep(PACE).await;
        _ = changes.changed().await;
    }
}

async fn run_command(run: &Run, plan: &Plan, script: &Bash, item: &Item) -> Result<Outcome> {
    let mut share = None;
    if !plan.needs.is_empty() {
        let name = run.name.of_item(item.number);
        let ticket =
            Ticket { takes_turns: true, ..queue::ticket(&name, &plan.needs, &run.settings.pools) };
        share = Some(
            Share::take(&run.store, ticket, &run.processes.mark, run.settings.kill_grace).await?,
        );
    }
    let path = run.store.item_log_path(&run.name, item.number);
    let log =
        files::with_dir(&path, || LogWriter::open(path.clone(), run.settings.max_log_bytes, None))
            .map_err(run.store.cannot("open a log"))?;
    // An item that cannot be noted as begun does not begin, or a recovery could run it twice.
    set(run, item.number, |item| item.status = Status::Running)?;
    let (mut attempts, mut lines) = (1, Lines::default());
    let print = |line: &String| run.print(format!("[{}] {line}\n", item.number).as_bytes());
    let outcome = loop {
        let mut command = bash::command(run, script)?;
        // A script's first argument is its `$0`.
        command.args(script.argv.is_empty().then_some("bash")).arg(&item.text);
        command.envs(
            share
                .iter()
                .flat_map(Share::variables)
                .filter_map(|(name, value)| Some((name, value?))),
        );
        let copy = async |bytes: &[u8]| {
            log.write(bytes);
            lines.push(bytes).iter().for_each(print);
            tokio::join!(log.settled(), run.output.log.settled());
        };
        let outcome = run
            .children
            .run(command, Duration::MAX, copy)
            .await
            .cannot("run the command")?
            .expect("it has no limit");
        std::mem::take(&mut lines).unfinished().inspect(print);
        if outcome.status == Status::Done || attempts > script.retries {
            break outcome;
        }
        tokio::time::sleep(bash::retry_pause(run, attempts)).await;
        attempts += 1;
        log.write(
            format!("[pi-bg] {}; trying again\n", outcome.error.unwrap_or_default()).as_bytes(),
        );
        set(run, item.number, |item| item.attempts = Some(attempts))?;
    };
    share.into_iter().for_each(|share| share.release(&run.store));
    Ok(outcome)
}

async fn run_agent(run: &Run, plan: &Plan, item: &Item) -> Result<Outcome> {
    let mut plan =
        Plan { slug: name::slug(&format!("{}-{}", run.plan.slug, item.number)), ..plan.clone() };
    if let Kind::Agent(agent) = &mut plan.kind {
        agent.prompt = match agent.prompt.contains("{item}") {
            true => agent.prompt.replace("{item}", &item.text),
            false => format!("{}\n\n{}", agent.prompt, item.text),
        };
    }
    let agent = match &item.job {
        Some(old) => part::take_up(run, old).await?,
        None => part::launch(run, plan).await?,
    };
    set(run, item.number, |item| {
        (item.status, item.job) = (Status::Running, Some(agent.name.clone()))
    })?;
    let job = agent.follow(run, Some(&item.number.to_string())).await?;
    Ok(Outcome { status: job.status, exit_code: job.exit_code, error: job.error })
}

pub fn conclude(run: &Run, outcome: &Outcome) {
    run.store.leave_items(&run.name, &run.processes.mark);
    let items = run.items.borrow();
    let has_half_run = items.iter().any(|item| item.status == Status::Lost);
    run.note(|progress| progress.interrupted |= has_half_run && outcome.status == Status::Failed);
    let (totals, words) = (Totals::of(&items), words::result(&run.store, &run.name, &items));
    run.note(|progress| {
        (progress.items, progress.flaky, progress.result) =
            (Some(totals), totals.flaky > 0, Some(words))
    });
}
