//! What every landing does around its git work, whether a command or a job carries it out: finding
//! the work, asking whether it may land, and clearing up.

use std::path::PathBuf;

use super::resolve::resolve;
use super::{Caller, prepare};
use crate::error::{Error, Result};
use crate::job::check_loop::Loop;
use crate::job::landing::{Landing, Method, Onto, Report};
use crate::job::{Name, Record, Status, Worktree};
use crate::store::Store;
use crate::sys::blocking::{self, Offloaded};
use crate::sys::crash;
use crate::sys::git::Git;
use crate::text::{checklist, listed, one_line};
use crate::worktree::transfer::{self, Copied};
use crate::worktree::{self, Amend, Commits, Discarded, Landed, Lander, Work, message, ticks};

/// Resolves a name for a command about a job's work. A newer job of the same name that has no work
/// does not hide an older one that has.
pub async fn resolve_work(caller: &Caller, given: &str) -> Result<Record> {
    let store = &caller.store;
    let newest = resolve(caller, given).await?;
    let has_had_work = |tree: &Worktree| !tree.removed || tree.saved.is_some() || tree.landed;
    let jobs = [vec![newest.clone()], members(store, &newest)].concat();
    if newest.name.as_str() == given
        || jobs.iter().filter_map(|job| job.workspace.worktree.as_ref()).any(has_had_work)
    {
        return Ok(newest);
    }
    let mut namesakes = Vec::new();
    for job in store.unsettled()? {
        if !job.kept_worktree().is_some_and(|tree| newest.plan.dir.starts_with(&tree.checkout)) {
            continue;
        }
        let mut names = [&job.name].into_iter().chain(&job.ancestors);
        let name = names.find(|name| name.slug() == newest.name.slug());
        namesakes.extend(name.and_then(|name| store.read(name).ok()?));
    }
    namesakes.retain(|job| job.parent == newest.parent && job.plan.label == newest.plan.label);
    Ok(namesakes.into_iter().max_by(|a, b| a.age_key().cmp(&b.age_key())).unwrap_or(newest))
}

/// The jobs below a group that have or had a worktree of their own, in the group's order.
pub fn members(store: &Store, group: &Record) -> Vec<Record> {
    let states = store.members(group).unwrap_or_default();
    let jobs = states.iter().filter_map(|state| store.job_of(state));
    jobs.flat_map(|job| match job.workspace.worktree {
        Some(_) => vec![job],
        None => members(store, &job),
    })
    .collect()
}

/// The jobs that have worked in this one's worktree, oldest first: it, and its resumes or restarts.
pub fn sharers(store: &Store, record: &Record) -> Vec<Record> {
    let path = |job: &Record| job.workspace.worktree.as_ref().map(|tree| tree.path.clone());
    let mut jobs = store.unsettled().unwrap_or_default();
    jobs.retain(|job| job.name != record.name && path(job) == path(record));
    jobs.push(record.clone());
    jobs.sort_by(|a, b| a.age_key().cmp(&b.age_key()));
    jobs
}

/// Reads the work. The worktree must be idle, or be the caller's own.
pub async fn lander(sharers: &[Record], tree: Worktree, landing: &Landing) -> Result<Lander> {
    let (work, worktree) = blocking::run(move || (worktree::work(&tree), tree)).await;
    let work = work?;
    // A resumed agent's prompt is only a follow-up, so describe the work by the original task,
    // unless that task's work has already landed.
    let is_unlanded = |job: &&Record| job.workspace.worktree.iter().any(|tree| !tree.landed);
    let job = sharers.iter().find(is_unlanded).or(sharers.last()).expect("a job has the worktree");
    let item = job.own_loop().and_then(|it| it.item.as_deref());
    let given =
        || landing.message.clone().or_else(|| message::of_task(&checklist::own_words(item?)));
    let amend = job.own_loop().and_then(Loop::tick).map(|tick| {
        let onto = landing.onto.clone();
        Box::new(move |git: &Git, tree: &str| ticks::in_tree(git, tree, &tick, &onto)) as Box<Amend>
    });
    // A backlog's item lands as one commit, which also ticks its box.
    let method = match landing.method {
        Method::Merge if item.is_some() => Method::Squash,
        method => method,
    };
    let commits = Commits {
        message: given().unwrap_or_else(|| message::for_work(job, &work.changes)),
        merge_message: given().unwrap_or_else(|| message::for_merge(job, &worktree, &work.changes)),
        run_hooks: !landing.no_verify,
        are_checked: false,
        amend,
    };
    Ok(Lander { worktree, work, method, onto: landing.onto.clone(), commits })
}

/// Says what has landed where.
pub fn describe(lander: &Lander, landed: Option<&Landed>, report: &mut Report) {
    let checkout = lander.worktree.checkout.display();
    let files = files(&lander.work);
    report.changes = lander.work.changes.clone();
    report.branch = lander.onto.branch.clone();
    let branch = lander.onto.name();
    match (landed, lander.method) {
        (None, Method::Apply) => {
            report.say(format!("Nothing to do: {checkout} already has this work."));
        }
        (None, _) => report.say(format!("Nothing to do: {branch} already has this work.")),
        (Some(_), Method::Apply) => {
            report.say(format!("Applied to {checkout}, uncommitted: {files}."));
        }
        (Some(Landed { object, place, .. }), _) => {
            let place = place.as_ref().map(|top| format!(" in {}", top.display()));
            let place = place.unwrap_or_default();
            report.say(format!("Committed to {branch}{place} as {object:.10}: {files}."));
            report.commit = Some(object.clone());
        }
    }
    if !report.flaky.is_empty() {
        let checks = listed(&report.flaky);
        report
            .say(format!("Flaky, since they both failed and passed on the same files: {checks}."));
    }
    if !report.still_failing.is_empty() {
        let tests = listed(&report.still_failing);
        report.say(format!("These tests failed before, and still do: {tests}."));
    }
    if let Some(dir) = landed.and_then(|landed| landed.rescued.clone()) {
        note_rescued(dir, report);
    }
}

pub fn note_rescued(dir: PathBuf, report: &mut Report) {
    report.say(format!(
        "Some overwritten files had more in them than git sees. Copies are in {}",
        dir.display()
    ));
    report.moved = Some(dir);
}

pub fn files(work: &Work) -> String {
    let changed =
        if work.changes.is_empty() { "no changed files".into() } else { listed(&work.changes) };
    work.omissions().into_iter().fold(changed, |files, warning| format!("{files}; {warning}"))
}

/// Once the work has landed: notes that in the records of ended jobs, and removes the worktree if
/// that was asked for. Returns the worktree as it then is.
pub async fn clear_up(
    store: &Store,
    record: &Record,
    lander: &Offloaded<Lander>,
    discard: bool,
    report: &mut Report,
) -> Result<Worktree> {
    let refresh = |lander: &mut Lander| {
        let landed = lander.work.tree.clone();
        lander.refresh()?;
        Ok::<_, Error>(Worktree { landed: lander.work.tree == landed, ..lander.worktree.clone() })
    };
    let mut tree = lander.with(refresh).await?;
    if record.plan.with_members().iter().any(|plan| plan.is_mirrored()) {
        let has_fetched = record.progress.remote.iter().any(|it| it.fetched.is_some());
        let own = tree.clone();
        describe_fetched(
            blocking::run(move || transfer::copy_fetched(&own, has_fetched)).await?,
            &tree,
            report,
        );
    }
    tick(record, &lander.with(|it| it.onto.clone()).await, report).await;
    let is_all = tree.landed;
    prepare::note(store, record, |tree| tree.landed = is_all);
    crash::point();
    if !is_all {
        report.say("The worktree has changed meanwhile, so it stays. Land it again for the rest.");
    } else if !discard {
        report.say("The worktree stays until you discard it.");
    } else if let Some(job) = prepare::job_in(store, &tree.path, &record.name).await? {
        report.say(format!("The worktree stays, since {job} is running in it."));
    } else {
        let discarded = lander.with(|it| worktree::discard(&it.worktree, &it.work)).await?;
        tree.removed = true;
        tree.saved = discarded.saved.clone();
        prepare::note(store, record, |own| {
            own.removed = true;
            own.saved = tree.saved.clone();
        });
        crash::point();
        describe_discard(store, record, discarded, true, report);
    }
    Ok(tree)
}

/// Ticks a backlog's item, unless the commit that has landed its work has. It is safe to repeat.
pub async fn tick(job: &Record, onto: &Onto, report: &mut Report) {
    let (Some(tick), Some(tree)) = (job.own_loop().and_then(Loop::tick), &job.workspace.worktree)
    else {
        return;
    };
    let git = Git::at(&tree.checkout);
    let onto = onto.clone();
    if let Err(error) = blocking::run(move || ticks::in_place(&git, &tick, &onto)).await {
        let line = format!("Its box is not ticked: {error}.");
        if !report.text.contains(&line) {
            report.say(line);
        }
    }
}

fn describe_fetched(
    Copied { copied, left, replaced }: Copied,
    tree: &Worktree,
    report: &mut Report,
) {
    if report.text.starts_with("Nothing to do") && copied.len() + left.len() > 0 {
        report.text = "It has changed no file that git tracks.".into();
    }
    let named = |paths: &[PathBuf]| listed(&Vec::from_iter(paths.iter().map(|it| it.display())));
    if !copied.is_empty() {
        let checkout = tree.checkout.display();
        report.say(format!("Copied its fetched files to {checkout}: {}.", named(&copied)));
    }
    if let Some(dir) = replaced {
        report.say(format!("The files that they have replaced are in {}", dir.display()));
        report.moved = Some(dir);
    }
    if !left.is_empty() {
        let left = named(&left);
        report.say(format!("A folder or a link is in the way of these fetched files: {left}."));
    }
}

pub fn describe_discard(
    store: &Store,
    record: &Record,
    Discarded { saved, moved }: Discarded,
    has_landed: bool,
    report: &mut Report,
) {
    if let Some(Worktree { path, branch, .. }) = &record.workspace.worktree {
        report.say(format!("Removed {} and the branch {branch}.", path.display()));
    }
    if !has_landed && let Some(saved) = &saved {
        report.say(format!("To get the work back: git branch recovered {saved}"));
    }
    report.saved = saved;
    if let Some(dir) = moved {
        report.say(format!("What git does not hold is now in {}", dir.display()));
        report.moved = Some(dir);
    }
    let others = prepare::members_with_worktrees(store, record);
    if !others.is_empty() {
        report.say(format!("These attempts still have their worktrees: {}.", listed(&others)));
    }
}

/// The last of these jobs that has checks of its own.
pub fn checked_job(sharers: &[Record]) -> Option<&Record> {
    let has_checks =
        |job: &&Record| job.plan.with_members().iter().any(|it| it.kind.check_loop().is_some());
    sharers.iter().rfind(has_checks)
}

/// Whether it has finished its task with green checks. It may await a review, or have failed to land.
pub fn has_ended_green(job: &Record) -> bool {
    let has_finished =
        matches!(job.status, Status::Done | Status::Partial) || !job.progress.landings.is_empty();
    let state = job.progress.loop_state.as_ref();
    match job.verdict() {
        Some(verdict) => {
            verdict.is_green() && has_finished && state.is_none_or(|it| it.gave_up.is_none())
        }
        // The first release stored no verdict.
        None => {
            matches!(job.status, Status::Done | Status::Partial)
                && state.is_none_or(|it| it.doubt.is_none())
        }
    }
}

/// Why a loop's work is not green. Work that has changed since its verdict gets a new one as it lands.
pub fn objection(sharers: &[Record], work: &Work) -> Option<String> {
    let job = checked_job(sharers).filter(|job| !has_ended_green(job))?;
    match job.verdict() {
        Some(verdict) if verdict.tree != work.tree => None,
        Some(verdict) if !verdict.is_green() => {
            Some(verdict.why.clone().unwrap_or(format!("it is {}", verdict.colour)))
        }
        _ => {
            let why = job.error.as_ref().map(|why| format!(" ({})", one_line(why, 200)));
            Some(format!("its job is {}{}", job.status, why.unwrap_or_default()))
        }
    }
}

pub fn refusal(job: &Name, objection: &str) -> Error {
    Error::refused(format!("the work is not green: {objection}")).hint(format!(
        "`bg_loop --resume {job}` goes on with it; a person can land it as it is with --force"
    ))
}
