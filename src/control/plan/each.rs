//! Planning one command or one agent for each item of a list.

use super::Draft;
use crate::error::{Error, Result};
use crate::job::{Each, Io, Item, Kind, Name, Plan};

pub struct List {
    pub items: Vec<Item>,
    pub parallel: Option<usize>,
}

/// The pools are for each item. So is a worktree for agents, while commands share one.
pub fn of(single: Draft, List { items, parallel }: List) -> Result<Draft> {
    let Draft { mut plan, warnings, .. } = single;
    let is_sound = match &plan.kind {
        Kind::Bash(bash) => bash.io != Io::Interactive && !plan.keep_background,
        kind => kind.agent().is_some_and(|agent| agent.task.resumes.is_none()),
    };
    if !is_sound || parallel == Some(0) {
        return Err(Error::refused(
            "a list runs one command or one new agent for each item, at least one at a time",
        )
        .hint("leave out --interactive, --keep-background, --batch and --resume"));
    }
    let is_agent = plan.kind.agent().is_some();
    let mut item = Plan::new(std::mem::take(&mut plan.kind), plan.dir.clone());
    (item.needs, item.isolation) =
        (std::mem::take(&mut plan.needs), plan.isolation.take_if(|_| is_agent));
    if let Kind::Bash(bash) = &mut item.kind {
        bash.io = Io::Pipe;
    }
    let parallel = parallel.unwrap_or(if is_agent { 4 } else { 0 });
    plan.kind = Kind::Each(Each { item, parallel }.into());
    Ok(Draft { warnings, items, ..plan.into() })
}

/// The items for another run. Those that are not `due` again keep what became of them in `job`.
pub fn again(items: Vec<Item>, job: &Name, due: impl Fn(&Item) -> bool) -> Vec<Item> {
    let carry = |item: Item| match due(&item) {
        true => Item::queued(item.number, item.text),
        false => Item { ran_in: Some(job.clone()), ..item },
    };
    items.into_iter().map(carry).collect()
}
