//! Planning a loop once, or several times side by side as a race.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use super::check_loop;
use super::request::Loop;
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::check_loop::manifest::Manifest;
use crate::job::{Combine, Group, Kind, Member, Members, Pick, Plan};

const ATTEMPTS: RangeInclusive<usize> = 2..=8;

/// `source` is the manifest's file.
pub async fn plan(
    caller: &Caller,
    request: Loop,
    manifest: Manifest,
    source: Option<PathBuf>,
) -> Result<Plan> {
    let dir = request.launch.directory(caller)?;
    let mut plan = check_loop::plan(caller, &request, &dir, manifest, source)?;
    let each = request.member.max_cost_each;
    if let Some(attempts) = attempts(&request)? {
        return Ok(race(
            request.launch.complete(caller, Kind::Loop(plan.into())).await?,
            attempts,
            request.pick,
            each,
        ));
    }
    plan.manifest.max_cost = plan.manifest.max_cost.into_iter().chain(each).reduce(f64::min);
    request.launch.complete(caller, Kind::Loop(plan.into())).await
}

/// How many, if it is a race.
pub fn attempts(request: &Loop) -> Result<Option<usize>> {
    match request.attempts {
        None | Some(1) => Ok(None),
        Some(attempts) if ATTEMPTS.contains(&attempts) => Ok(Some(attempts)),
        Some(_) => Err(Error::refused("a race has 2 to 8 attempts")
            .hint("leave the number out for a single loop")),
    }
}

/// Each attempt gets a worktree and its share of the ladder. The loop's budget is the whole race's.
fn race(single: Plan, attempts: usize, pick: Pick, max_cost_each: Option<f64>) -> Plan {
    let Kind::Loop(whole) = &single.kind else { return single };
    let ladder = whole.manifest.ladder();
    let attempt = |at: usize| {
        let mut own = whole.clone();
        let rungs = ladder.iter().skip(at % ladder.len()).step_by(attempts);
        own.manifest.models = rungs.map(|rung| rung.unwrap_or_default().to_owned()).collect();
        own.manifest.max_cost = max_cost_each;
        own.manifest.max_tokens = None;
        let plan = Plan::new(Kind::Loop(own), single.dir.clone());
        Member::new((at + 1).to_string(), Plan { isolation: single.isolation.clone(), ..plan })
    };
    let race = Group {
        title: whole.manifest.task.clone(),
        members: Members::Named((0..attempts).map(attempt).collect()),
        combine: Combine::Winner(pick),
        budget: whole.manifest.budget(),
        own_files: whole.own_files(),
    };
    Plan { kind: Kind::Group(race.into()), isolation: None, ..single }
}
