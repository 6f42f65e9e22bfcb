//! Refusing a wait that would never end, such as that of a pool's holder for a job that is queued
//! for the same pool. Whoever would close the circle is refused, under the table's lock.

mod circle;

use std::cell::LazyCell;
use std::collections::HashSet;
use std::fs;
use std::future::pending;
use std::io::{self, Write};

use tempfile::NamedTempFile;

pub use self::circle::Stage;
use self::circle::{Stuck, Wait};
use super::table::Table;
use super::ticket::Ticket;
use crate::control::{Caller, caller};
use crate::error::{Error, ErrorKind, OrLog, Result};
use crate::job::{Kind, Name, Role, Status};
use crate::store::Store;
use crate::store::live::Entry;
use crate::sys::{self, files, lock, platform};

/// Runs beside the caller's wait for `jobs`, and returns only if that wait could never end. Until
/// it is dropped, others know of the wait.
pub async fn of_wait(caller: &Caller, jobs: &[Name], until: Stage, any: bool) -> Error {
    let share = sys::env(caller::SHARE).and_then(|name| Name::parse(&name));
    let blocked: Vec<_> = share.into_iter().chain(caller.job.clone()).collect();
    // Nobody can be waiting for a caller that is in no job and holds nothing.
    if blocked.is_empty() {
        return pending().await;
    }
    let wait = Wait { blocked, stage: Stage::End, jobs: jobs.to_vec(), until, any };
    let _noted = match note(&caller.store, wait).await {
        Err(refusal) if refusal.kind == ErrorKind::Refused => return refusal,
        noted => noted.or_log("note a wait"),
    };
    platform::release_memory();
    pending().await
}

async fn note(store: &Store, wait: Wait) -> Result<NamedTempFile> {
    let table = Table::open(store).await?;
    let mut waits = noted_waits(store);
    waits.push(wait.clone());
    add_implied_waits(store, &table.tickets, &mut waits);
    if let Some(why) = Stuck::among(&table.tickets, waits).explain_wait(&wait) {
        return Err(Error::refused(format!("this wait would never end: {why}"))
            .hint("wait from outside the job, or use --after"));
    }
    let write = || -> io::Result<_> {
        let mut file = files::locked_draft(&store.waits_dir().join("wait"))?;
        file.write_all(&serde_json::to_vec(&wait)?)?;
        Ok(file)
    };
    write().map_err(store.cannot("note a wait"))
}

/// Refuses a waiting ticket whose turn would never come.
pub(super) fn check_ticket(store: &Store, tickets: &[Ticket], job: &Name) -> Result<()> {
    let mut noted = noted_waits(store);
    if !noted.is_empty() {
        add_implied_waits(store, tickets, &mut noted);
    }
    // A holder may also be waiting for its children in a way that pi-bg cannot see. Check that
    // guess separately from the known waits, since together they would refuse work that is fine.
    let children = tickets.iter().filter(|it| it.is_waiting() && !it.above.is_empty());
    let guessed = children.map(|child| Wait {
        blocked: child.above.clone(),
        stage: Stage::End,
        jobs: vec![child.job.clone()],
        until: Stage::Start,
        any: false,
    });
    for waits in [noted, guessed.collect()] {
        if !waits.is_empty()
            && let Some(why) = Stuck::among(tickets, waits).explain_ticket(job)
        {
            return Err(Error::refused(format!("it would wait for ever: {why}")));
        }
    }
    Ok(())
}

/// Reads the recorded waits. Each is a file that its waiter keeps locked.
fn noted_waits(store: &Store) -> Vec<Wait> {
    let dir = store.waits_dir();
    let mut waits = Vec::new();
    for file in files::names_in(&dir).unwrap_or_default().iter().map(|name| dir.join(name)) {
        if lock::is_in_use(&file) {
            waits.extend(fs::read(file).ok().and_then(|json| serde_json::from_slice(&json).ok()));
        } else {
            files::discard(&file);
        }
    }
    waits
}

/// Adds the waits that are not recorded: a queued job waits for the jobs that it comes after, and a
/// loop or a group waits for its parts.
fn add_implied_waits(store: &Store, tickets: &[Ticket], waits: &mut Vec<Wait>) {
    let entries = LazyCell::new(|| {
        let names = store.live_names().unwrap_or_default().into_iter();
        names.filter_map(|name| Some((store.entry(&name)?, name))).collect::<Vec<_>>()
    });
    let holders = tickets.iter().filter(|ticket| ticket.admitted).map(|ticket| ticket.job.clone());
    let mut to_visit: Vec<_> = waits.iter().flat_map(|it| it.jobs.clone()).chain(holders).collect();
    let mut visited = HashSet::new();
    while let Some(name) = to_visit.pop() {
        if !visited.insert(name.clone()) {
            continue;
        }
        let Ok(Some(job)) = store.read(&name) else { continue };
        let mut add = |stage, jobs: Vec<Name>, until| {
            to_visit.extend(jobs.clone());
            waits.push(Wait { blocked: vec![name.clone()], stage, jobs, until, any: false });
        };
        let plan = &job.plan;
        if job.status == Status::Queued {
            add(Stage::Start, [&plan.after[..], &plan.after_any].concat(), Stage::End);
            add(Stage::Start, plan.after_match.clone(), Stage::Start);
        } else if job.is_live() && !matches!(plan.kind, Kind::Bash(_) | Kind::Agent(_)) {
            add(Stage::End, parts(store, &name, &entries), Stage::End);
        }
    }
}

/// The job's live parts, and the shares that it has taken for its own commands.
fn parts(store: &Store, whole: &Name, entries: &[(Entry, Name)]) -> Vec<Name> {
    let mark = store.entry(whole).map(|entry| entry.mark);
    let is_part = |(entry, name): &&(Entry, Name)| {
        if entry.ancestors.first() == Some(whole) {
            store.read(name).iter().flatten().any(|job| job.plan.role == Role::Part)
        } else {
            name != whole && Some(&entry.mark) == mark.as_ref()
        }
    };
    entries.iter().filter(is_part).map(|(_, name)| name.clone()).collect()
}
