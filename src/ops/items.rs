//! `items`: how each member of a group stands.

use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::{MemberState, Name};
use crate::text::listed;

pub async fn run(caller: &Caller, job: &str) -> Result<(Name, Vec<MemberState>)> {
    let job = super::status::run(caller, job).await?;
    if job.plan.kind.group().is_none() {
        return Err(Error::refused(format!("{} has no items", job.name))
            .hint("only a list, a batch, a graph or a race does"));
    }
    caller.store.members(&job).map(|members| (job.name, members))
}

/// `item` is a member's name or its number.
pub async fn one(caller: &Caller, job: &str, item: &str) -> Result<MemberState> {
    let (name, items) = run(caller, job).await?;
    let named = items.iter().find(|it| it.name.as_deref() == Some(item));
    let numbered = || items.get(item.parse::<usize>().ok()?.checked_sub(1)?);
    named.or_else(numbered).cloned().ok_or_else(|| {
        let names: Vec<_> = items.iter().filter_map(|it| it.name.as_ref()).collect();
        let known = if names.is_empty() { format!("1 to {}", items.len()) } else { listed(&names) };
        Error::refused(format!("{name} has no item {item}")).hint(format!("it has {known}"))
    })
}
