//! Reading a job's true state. Whoever finds that a wrapper has died finishes its work.

use futures_util::future::join_all;

use super::{legacy, on_finish, slots};
use crate::error::{Error, Result};
use crate::job::{Name, Notice, NoticeKind, Outcome, Record, Status, report};
use crate::store::Store;
use crate::sys;
use crate::sys::lock::Lock;
use crate::sys::process_tree::{ProcessTree, Root};

pub async fn observe(store: &Store, name: &Name) -> Result<Record> {
    if store.has_entry(name) && !store.is_alive(name)? {
        repair(store, name).await?;
    }
    verify(store, read(store, name)?).await
}

/// Every readable record, and an error for each of the others.
pub async fn observe_all(store: &Store, names: Vec<Name>) -> (Vec<Record>, Vec<Error>) {
    repair_all(store).await;
    let (mut records, mut errors) = (Vec::new(), Vec::new());
    for record in names.iter().filter_map(|name| store.read(name).transpose()) {
        match async { verify(store, record?).await }.await {
            Ok(record) => records.push(record),
            Err(error) => errors.push(error),
        }
    }
    (records, errors)
}

/// Finishes the work of every wrapper that has died.
pub async fn repair_all(store: &Store) {
    let live = store.live_names().unwrap_or_default();
    let dead = live.iter().filter(|name| !store.is_alive(name).unwrap_or(true));
    // Together, since each repair may have to wait out a grace period.
    join_all(dead.map(|name| repair(store, name))).await;
}

pub fn read(store: &Store, name: &Name) -> Result<Record> {
    let gone = || Error::failed(format!("the record of {name} has been removed"));
    store.read(name)?.ok_or_else(gone)
}

async fn verify(store: &Store, mut record: Record) -> Result<Record> {
    if record.is_legacy() {
        record = legacy::interpret(store, record)?;
    } else if record.is_live() && !store.is_alive(&record.name)? {
        repair(store, &record.name).await?;
        record = read(store, &record.name)?;
    }
    if record.is_live() {
        record.output_bytes = store.log(&record.name)?.output_bytes();
    }
    Ok(record)
}

/// Does the steps that a dead wrapper did not reach. Each is safe to repeat, so a repair that
/// dies in turn is simply done again.
async fn repair(store: &Store, name: &Name) -> Result<()> {
    let lock = Lock::acquire(store.lock_path(&["repair", name.as_str()]));
    let _alone = lock.await.map_err(store.cannot("take a lock"))?;
    // An earlier repair may have freed the name for a new job.
    if store.is_alive(name)? {
        return Ok(());
    }
    let entry = store.entry(name);
    let stopped = match &entry {
        Some(entry) => {
            let root = entry.worker.map(|(pid, started_at)| Root::Worker { pid, started_at });
            ProcessTree { mark: entry.mark.clone(), root }.stop(entry.kill_grace).await
        }
        None => Default::default(),
    };
    // Its processes are gone, so nothing that goes wrong below need hold up the queue.
    if entry.as_ref().is_some_and(|entry| entry.session.is_some()) {
        slots::release(store, name).await?;
    }
    let unreported = |record: &Record| record.is_live() || store.has_entry(name);
    if let Some(mut record) = store.read(name)?.filter(unreported) {
        if record.is_live() {
            let why = "its wrapper died, so how it ended is unknown";
            record.end(Outcome::without_code(Status::Lost, why), sys::now());
            record.output_bytes = store.log(name)?.output_bytes();
            (record.leftovers, record.survivors) = (stopped.stopped, stopped.survivors);
            store.write(&record)?;
        }
        post_result(store, &record)?;
        store.sync(&record);
        if let Some(script) = entry.and_then(|entry| entry.on_finish) {
            on_finish::start(store, name, &script).ok();
        }
    }
    store.leave(name);
    Ok(())
}

/// Tells an ended job's parent.
pub fn post_result(store: &Store, record: &Record) -> Result<()> {
    let (Some(parent), false) = (&record.parent, record.quiet) else { return Ok(()) };
    let output = store.tail(&record.name, report::notice_output(record));
    let text = report::full(record, &output, &store.log_path(&record.name), sys::now());
    store.post(parent, &Notice::new(record, NoticeKind::Finished, text, sys::now()))
}
