//! `items`: how each member of a group stands.

use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::{MemberState, Name};

pub async fn run(caller: &Caller, job: &str) -> Result<(Name, Vec<MemberState>)> {
    let job = super::status::run(caller, job).await?;
    if job.plan.kind.group().is_none() {
        return Err(Error::refused(format!("{} has no items", job.name))
            .hint("only a list, a batch, a graph or a race does"));
    }
    caller.store.members(&job).map(|members| (job.name, members))
}

pub async fn one(caller: &Caller, job: &str, number: usize) -> Result<MemberState> {
    let (name, items) = run(caller, job).await?;
    let none = || {
        Error::refused(format!("{name} has no item {number}"))
            .hint(format!("it has 1 to {}", items.len()))
    };
    items.get(number.wrapping_sub(1)).cloned().ok_or_else(none)
}
