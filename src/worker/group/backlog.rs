//! What is particular to a list of loops: making an item's plan, and knowing when to stop early.

use crate::job::group::list;
use crate::job::worktree::Start;
use crate::job::{Plan, Record, Status};
use crate::sys::blocking;
use crate::sys::git::Git;
use crate::text::{checklist, one_line};
use crate::worker::Run;
use crate::worktree::ticks;

/// After this many items in a row have failed in the same way, the cause is assumed to lie outside
/// the items.
const MAX_ALIKE: usize = 3;

/// Gives the item to its loop, or to each attempt of its race.
pub async fn fill(plan: &mut Plan, item: &str) {
    for check_loop in plan.kind.loops_mut() {
        check_loop.item = Some(item.to_owned());
        let manifest = &mut check_loop.manifest;
        manifest.task = list::fill(&manifest.task, item);
        if checklist::changes_tests(item) {
            manifest.allow_test_changes = Some(true);
        }
    }
    if let Some(race) = plan.kind.group_mut() {
        race.title = list::fill(&race.title, item);
    }
    let Some(landing) = &plan.landing else { return };
    let git = Git::at(&plan.dir);
    let branch = format!("refs/heads/{}", landing.onto.name());
    // A branch that is yet to be created starts where the launch has found it.
    let Some(tip) = blocking::run(move || git.commit_of(&branch)).await else { return };
    let attempts = plan.kind.group_mut().into_iter().flat_map(|race| race.members_mut());
    let isolations = attempts.map(|it| &mut it.plan.isolation).chain([&mut plan.isolation]);
    for isolation in isolations.flatten().filter(|it| it.from != Start::Wip) {
        isolation.from = Start::Base(tip.clone());
    }
}

/// Whether the person, or an earlier run, has ticked the item since the launch.
pub async fn is_ticked(run: &Run, item: String) -> bool {
    if !run.plan.kind.is_backlog() {
        return false;
    }
    let Some(plan) = run.plan.kind.item() else {
        return false;
    };
    let file = plan.with_members().iter().find_map(|it| it.kind.check_loop()?.checklist.clone());
    let Some(file) = file else { return false };
    let onto = plan.landing.clone().unwrap_or_default().onto;
    let dir = run.plan.dir.clone();
    let read = move || Git::around(&dir).is_ok_and(|git| ticks::reader(&git, &file, &onto)(&item));
    blocking::run(read).await
}

/// The items in a row that have failed in the same way.
#[derive(Default)]
pub struct Streak {
    way: String,
    length: usize,
}

impl Streak {
    /// Takes in an item's end. Returns why the remaining items should not start.
    pub fn after(&mut self, job: &Record) -> Option<String> {
        let error = one_line(job.error.as_deref().unwrap_or_default(), 400);
        if job.exit_code == Some(2) {
            return Some(error);
        }
        if job.status == Status::Done {
            self.length = 0;
        }
        if !matches!(job.status, Status::Failed | Status::Partial) {
            return None;
        }
        let way = way_of_failing(job);
        self.length = if way == self.way { self.length + 1 } else { 1 };
        self.way = way;
        (self.length >= MAX_ALIKE)
            .then(|| format!("{MAX_ALIKE} items in a row failed in the same way: {error}"))
    }
}

/// The failing tests, or else its errors without the numbers, which are times, counts and addresses.
fn way_of_failing(job: &Record) -> String {
    let state = job.progress.loop_state.clone().unwrap_or_default();
    if !state.failed_tests.is_empty() {
        return state.failed_tests.join("\n");
    }
    let idle = state.history.last().filter(|it| it.changed.is_empty());
    let rejections = job.progress.landings.iter().flat_map(|it| &it.error).map(|it| it.to_string());
    let parts =
        [job.error.clone(), state.last_failure.clone(), idle.and_then(|it| it.account.clone())];
    let way: String = parts.into_iter().flatten().chain(rejections).collect();
    way.replace(|c: char| c.is_ascii_digit(), "")
}
