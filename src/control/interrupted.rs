//! Finds the jobs that a reboot has interrupted, and the later jobs that continue them.

use super::repair;
use crate::error::{OrLog, Result};
use crate::job::{Kind, Name, Record, Role};
use crate::store::Store;

/// The jobs that `recover` is to take up, in the order of their launches.
pub async fn all(store: &Store) -> Result<Vec<Record>> {
    repair::all(store).await;
    let mut jobs: Vec<_> = store.unsettled()?.into_iter().filter(Record::is_interrupted).collect();
    let taken_up: Vec<_> = jobs.iter().filter_map(|job| job.workspace.recovers.clone()).collect();
    jobs.retain(|job| !taken_up.contains(&job.name) && started_again_by(store, job).is_none());
    jobs.sort_by(|a, b| (a.sequence, a.age_key()).cmp(&(b.sequence, b.age_key())));
    Ok(jobs)
}

/// The interrupted job above this one whose recovery starts it again. A command that runs again
/// also starts its jobs again. An agent that resumes does not, nor does a command that had finished.
fn started_again_by(store: &Store, job: &Record) -> Option<Name> {
    let above: Vec<_> = job.ancestors.iter().map_while(|name| store.read(name).ok()?).collect();
    let below = [job].into_iter().chain(&above);
    above.iter().zip(below).enumerate().find_map(|(at, (starter, started))| {
        if !is_half_run_command(store, starter, started) {
            return None;
        }
        let whole = above[at..].iter().find(|job| job.plan.role != Role::Part)?;
        whole.is_interrupted().then(|| whole.name.clone())
    })
}

fn is_half_run_command(store: &Store, starter: &Record, started: &Record) -> bool {
    match (&starter.plan.kind, started.from_item) {
        (Kind::Bash(_), _) => starter.was_cut_short(),
        (Kind::Group(_), Some(number)) => {
            let items = store.members(starter).unwrap_or_default();
            items.get(number.wrapping_sub(1)).is_some_and(|item| item.is_cut_short())
        }
        _ => false,
    }
}

/// Records that `new` continues `old`. `recover` then skips the old job, and the jobs that its
/// commands start again.
pub fn note_successor(store: &Store, old: &Name, new: &Name) {
    let Some(old) = store.read(old).ok().flatten().filter(|job| !job.is_live() && !job.is_legacy())
    else {
        return;
    };
    let mut below =
        if old.is_interrupted() { store.unsettled().unwrap_or_default() } else { Vec::new() };
    below.retain(|job| {
        job.is_interrupted() && started_again_by(store, job).as_ref() == Some(&old.name)
    });
    for mut job in below.into_iter().chain([old]) {
        job.progress.successor = Some(new.clone());
        store.write(&job).or_log("note a job's successor");
    }
}

/// The job itself, or the last of the jobs that have restarted, recovered or resumed it.
pub fn newest_run(store: &Store, name: &Name) -> Option<Record> {
    let mut job = store.read(name).ok()??;
    while let Some(next) = job.progress.successor.as_ref().and_then(|it| store.read(it).ok()?) {
        job = next;
    }
    Some(job)
}
