//! `grep`: the lines of jobs' cleaned output that match.

use crate::control::Caller;
use crate::control::resolve::resolve_all;
use crate::error::Result;
use crate::job::{Name, Role};
use crate::text::{Lines, Pattern};

/// With no jobs named, it searches those that `list` shows, oldest first. `found` also gets the
/// lines that were too costly to try, as `None`, and returns whether to go on.
pub async fn run(
    caller: &Caller,
    pattern: &Pattern,
    jobs: &[String],
    mut found: impl FnMut(&Name, Option<&str>) -> bool,
) -> Result<()> {
    let store = &caller.store;
    let mut names = resolve_all(caller, jobs).await?;
    if jobs.is_empty() {
        let all = super::list::run(caller, Default::default()).await?.jobs.into_iter().rev();
        // A part's output is in its group's log too.
        names = all.filter(|job| job.plan.role != Role::Part).map(|job| job.name).collect();
    }
    for name in &names {
        let mut log = store.log(name)?;
        let mut lines = Lines::default();
        let mut goes_on = |line: &String| match pattern.matches(line) {
            Some(false) => true,
            matches => found(name, matches.map(|_| line.as_str())),
        };
        while let chunk @ [_, ..] = log.read().map_err(store.cannot("read a log"))? {
            if !lines.push(chunk).iter().all(&mut goes_on) {
                return Ok(());
            }
        }
        if let Some(line) = lines.unfinished() {
            goes_on(&line);
        }
    }
    Ok(())
}
