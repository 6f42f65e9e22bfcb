//! `items`: how each item of a list stands.

use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::{Item, Kind, Name};

pub async fn run(caller: &Caller, job: &str) -> Result<(Name, Vec<Item>)> {
    let job = super::status::run(caller, job).await?;
    let Kind::Each(_) = job.plan.kind else {
        return Err(Error::refused(format!("{} has no items", job.name))
            .hint("only a job that was started with --each does"));
    };
    caller.store.items(&job).map(|items| (job.name, items))
}

pub async fn one(caller: &Caller, job: &str, number: usize) -> Result<Item> {
    let (name, items) = run(caller, job).await?;
    let none = || {
        Error::refused(format!("{name} has no item {number}"))
            .hint(format!("it has 1 to {}", items.len()))
    };
    items.get(number.wrapping_sub(1)).cloned().ok_or_else(none)
}
