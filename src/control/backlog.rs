//! What has become of a backlog's items, for its notice and for `summary`.

use serde::Serialize;

use super::interrupted::newest_run;
use crate::job::landing::Report;
use crate::job::usage::dollars;
use crate::job::{Colour, MemberState, Millis, Name, Record, Status};
use crate::store::Store;
use crate::text::{checklist, count, listed, one_line};

const MAX_LINES: usize = 200;

#[derive(Serialize)]
pub struct Entry {
    pub number: usize,
    pub text: String,
    pub state: State,
    pub commit: Option<String>,
    pub reason: Option<String>,
    /// Remarks for the person, which are shown even if the item has landed.
    pub notes: Vec<String>,
    /// US dollars, over all of its runs.
    pub cost: f64,
    /// The command that the person should run next.
    pub command: Option<String>,
    #[serde(skip)]
    landing: Option<(Millis, Report)>,
}

/// Ordered so that the states that need the person come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    SetAside,
    Interrupted,
    /// Its work is green, and the backlog was not to land it.
    Green,
    NotStarted,
    Running,
    Landed,
    /// It was found ticked when its turn came.
    Ticked,
}

/// An item that has been resumed is shown with the state of its newest run.
pub fn entries(store: &Store, backlog: &Name, items: &[MemberState]) -> Vec<Entry> {
    let mut entries: Vec<_> = items.iter().map(|item| entry(store, backlog, item)).collect();
    entries.sort_by_key(|entry| entry.state);
    entries
}

fn entry(store: &Store, backlog: &Name, item: &MemberState) -> Entry {
    let name = item.job.as_ref().or(item.resumes.as_ref());
    let job = name.and_then(|name| newest_run(store, name));
    let status =
        job.as_ref().filter(|job| Some(&job.name) != name).map_or(item.status, |it| it.status);
    let commit = job.iter().flat_map(|job| &job.progress.landings).find_map(|it| it.commit.clone());
    let has_landed = job.iter().flat_map(|job| &job.workspace.worktree).any(|tree| tree.landed);
    let restart = format!("pi-bg restart {backlog} --failed");
    let (state, command) = match &job {
        _ if commit.is_some() || has_landed => (State::Landed, None),
        None if status == Status::Done => (State::Ticked, None),
        None if status.is_live() => (State::NotStarted, None),
        _ if status.is_live() => (State::Running, None),
        _ if status == Status::Skipped => (State::NotStarted, Some(restart)),
        Some(job) if status == Status::Done => (
            State::Green,
            job.kept_worktree().map(|_| format!("pi-bg worktree merge {}", job.name)),
        ),
        Some(job) if job.was_cut_short() => (State::Interrupted, Some("pi-bg recover".into())),
        Some(job) if job.exit_code != Some(2) => (State::SetAside, Some(way_on(job))),
        _ => (State::SetAside, Some(restart)),
    };
    let reason = job.as_ref().and_then(|job| job.error.as_ref()).or(item.error.as_ref());
    let has_reason = matches!(state, State::SetAside | State::NotStarted);
    Entry {
        number: item.number,
        text: one_line(&checklist::title(&item.text), 80),
        state,
        commit,
        reason: if has_reason { reason.map(|why| one_line(why, 200)) } else { None },
        notes: job.as_ref().map(|job| notes(job, state)).unwrap_or_default(),
        landing: job.as_ref().and_then(|job| {
            let landed = job.progress.landings.iter().find(|report| report.commit.is_some())?;
            Some((job.completed_at?, landed.clone()))
        }),
        cost: job.map_or(0.0, |job| cost(store, job)),
        command,
    }
}

fn notes(job: &Record, state: State) -> Vec<String> {
    let mut notes = Vec::new();
    let mut note = |what: &str, names: &[String]| {
        if !names.is_empty() {
            notes.push(one_line(&format!("{what}: {}", listed(names)), 200));
        }
    };
    if let (State::SetAside, Some(loop_state)) = (state, &job.progress.loop_state) {
        let has_names = !loop_state.failed_tests.is_empty();
        note("fails", if has_names { &loop_state.failed_tests } else { &loop_state.red });
    }
    if let Some(verdict) = job.verdict() {
        note("edited tests", &verdict.test_edits);
    }
    job.progress.landings.iter().for_each(|report| note("flaky", &report.flaky));
    notes
}

fn way_on(job: &Record) -> String {
    let name = &job.name;
    match job.verdict().map(|verdict| verdict.colour) {
        _ if job.plan.kind.is_race() && job.progress.winner.is_none() => {
            format!("pi-bg loop report {name}")
        }
        // The person has to review the edits to the tests.
        Some(Colour::Bent) => format!("pi-bg status {name}"),
        _ => format!("bg_loop --resume {name}"),
    }
}

fn cost(store: &Store, job: Record) -> f64 {
    let earlier = |job: &Record| {
        let resumed = job.plan.kind.check_loop().and_then(|it| it.resumes.as_ref());
        store.read(job.workspace.recovers.as_ref().or(resumed)?).ok()?
    };
    let runs = std::iter::successors(Some(job), earlier);
    let usage = runs.flat_map(|job| [job.progress.usage, job.progress.delegated]).flatten();
    usage.fold(0.0, |sum, usage| sum + usage.cost)
}

impl State {
    fn words(self) -> &'static str {
        match self {
            Self::SetAside => "set aside",
            Self::Interrupted => "interrupted",
            Self::Green => "green",
            Self::NotStarted => "not started",
            Self::Running => "running",
            Self::Landed => "landed",
            Self::Ticked => "ticked already",
        }
    }
}

/// As in "2 set aside, 28 landed on main; $4.20.", and what still fails there.
pub fn totals(entries: &[Entry]) -> String {
    let landings = entries.iter().filter_map(|entry| entry.landing.as_ref());
    let last = landings.max_by_key(|(at, _)| *at).map(|(_, report)| report);
    let branch = last.and_then(|report| report.branch.as_ref());
    let words = |alike: &[Entry]| match (alike[0].state, branch) {
        (State::Landed, Some(branch)) => format!("{} landed on {branch}", alike.len()),
        (state, _) => format!("{} {}", alike.len(), state.words()),
    };
    let counts = entries.chunk_by(|a, b| a.state == b.state).map(words);
    let mut text =
        counts.reduce(|a, b| format!("{a}, {b}")).unwrap_or("No item was left to do".into());
    let cost: f64 = entries.iter().map(|entry| entry.cost).sum();
    text.extend((cost > 0.0).then(|| format!("; {}", dollars(cost))));
    text.push('.');
    if let Some(report) = last.filter(|report| !report.still_failing.is_empty()) {
        text += &format!(
            " These tests failed before, and still do: {}.",
            listed(&report.still_failing)
        );
    }
    text
}

pub fn lines(entries: &[Entry]) -> Vec<String> {
    let line = |Entry { number, text, state, commit, reason, notes, cost, command, .. }: &Entry| {
        let mut line = format!("{number}. {}: {}", text.trim_end_matches('.'), state.words());
        line.extend(commit.as_ref().map(|commit| format!(" as {commit:.10}")));
        let remarks = reason.iter().chain(notes).cloned().reduce(|a, b| format!("{a}; {b}"));
        line.extend(remarks.map(|remarks| format!(" ({remarks})")));
        line.extend((*cost > 0.0).then(|| format!(", {}", dollars(*cost))));
        line.push('.');
        line.extend(command.as_ref().map(|command| format!(" `{command}`")));
        line
    };
    let mut lines: Vec<_> = entries.iter().take(MAX_LINES).map(line).collect();
    if entries.len() > MAX_LINES {
        lines.push(format!("And {}.", count(entries.len() - MAX_LINES, "more item")));
    }
    lines
}
