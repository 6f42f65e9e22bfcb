//! Planning a loop once, or several times side by side as a race.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use super::request::Loop;
use super::{check_loop, machine};
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::check_loop::manifest::Manifest;
use crate::job::{Budget, Combine, Group, Kind, Member, Members, Pick, Plan};

const ATTEMPTS: RangeInclusive<usize> = 2..=8;

/// `source` is the manifest's file. The attempts of a race are dealt out among the named machines.
pub async fn plan(
    caller: &Caller,
    request: Loop,
    manifest: Manifest,
    source: Option<PathBuf>,
) -> Result<Plan> {
    let each = request.member.max_cost_each;
    let Some(attempts) = attempts(&request)? else {
        let mut plan = single(caller, request, manifest, source).await?;
        plan.kind.limit(Budget { max_cost: each, max_tokens: None });
        return Ok(plan);
    };
    let mut singles = Vec::new();
    for machine in machine::each_named(&request.launch.machine) {
        let mut request = request.clone();
        request.launch.machine = machine;
        singles.push(single(caller, request, manifest.clone(), source.clone()).await?);
    }
    if !(1..=attempts).contains(&singles.len()) {
        return Err(Error::refused("a race needs an attempt for each machine that is named")
            .hint("raise the attempts, or name fewer machines"));
    }
    Ok(race(singles, attempts, request.pick, each))
}

async fn single(
    caller: &Caller,
    mut request: Loop,
    manifest: Manifest,
    source: Option<PathBuf>,
) -> Result<Plan> {
    let (caller, remote) = machine::choose(caller, &mut request.launch)?;
    let dir = request.launch.directory(&caller)?;
    let own = check_loop::plan(&caller, &request, &dir, manifest, source)?;
    let plan = request.launch.complete(&caller, Kind::Loop(own.into())).await?;
    Ok(machine::assign(plan.into(), remote)?.plan)
}

/// The number of attempts, if the loop is a race.
pub fn attempts(request: &Loop) -> Result<Option<usize>> {
    match request.attempts {
        None | Some(1) => Ok(None),
        Some(attempts) if ATTEMPTS.contains(&attempts) => Ok(Some(attempts)),
        Some(_) => Err(Error::refused("a race has 2 to 8 attempts")
            .hint("leave the number out for a single loop")),
    }
}

/// Each attempt gets a worktree and its share of the ladder. The loop's budget is the whole race's.
fn race(singles: Vec<Plan>, attempts: usize, pick: Pick, max_cost_each: Option<f64>) -> Plan {
    let loop_of = |single: &Plan| single.kind.check_loop().expect("it is a loop").clone();
    let whole = loop_of(&singles[0]);
    let ladder = whole.manifest.ladder();
    let attempt = |at: usize| {
        let single = &singles[at % singles.len()];
        let mut own = loop_of(single);
        let rungs = ladder.iter().skip(at % ladder.len()).step_by(attempts);
        own.manifest.models = rungs.map(|rung| rung.unwrap_or_default().to_owned()).collect();
        own.manifest.max_cost = max_cost_each;
        own.manifest.max_tokens = None;
        let plan = Plan::new(Kind::Loop(own.into()), single.dir.clone());
        let plan = Plan { isolation: single.isolation.clone(), on: single.on.clone(), ..plan };
        Member::new((at + 1).to_string(), plan)
    };
    let race = Group {
        title: whole.manifest.task.clone(),
        members: Members::Named((0..attempts).map(attempt).collect()),
        combine: Combine::Winner(pick),
        budget: whole.manifest.budget(),
        own_files: whole.own_files(),
    };
    Plan { kind: Kind::Group(race.into()), isolation: None, on: None, ..singles[0].clone() }
}
