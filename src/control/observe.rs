//! Reading a job's true state. Whoever finds that a wrapper has died finishes its work.

use super::{legacy, repair};
use crate::error::{Error, Result};
use crate::job::{Name, Record};
use crate::store::Store;

pub async fn observe(store: &Store, name: &Name) -> Result<Record> {
    if store.has_entry(name) && !store.is_alive(name)? {
        repair::job(store, name).await?;
    }
    verify(store, store.require(name)?).await
}

/// Every readable record, and an error for each of the others.
pub async fn observe_all(store: &Store, names: Vec<Name>) -> (Vec<Record>, Vec<Error>) {
    repair::all(store).await;
    let mut records = Vec::new();
    let mut errors = Vec::new();
    for record in names.iter().filter_map(|name| store.read(name).transpose()) {
        match async { verify(store, record?).await }.await {
            Ok(record) => records.push(record),
            Err(error) => errors.push(error),
        }
    }
    (records, errors)
}

async fn verify(store: &Store, mut record: Record) -> Result<Record> {
    if record.is_legacy() {
        record = legacy::interpret(record);
    } else if record.is_live() && !store.is_alive(&record.name)? {
        repair::job(store, &record.name).await?;
        record = store.require(&record.name)?;
    }
    if record.is_live() {
        record.output_bytes = store.log(&record.name)?.output_bytes();
    }
    Ok(record)
}
