//! The verdict on a graph's work. Loops that are each green may be red together, so every loop's
//! checks have to pass once more on the merged tree.

use crate::error::Result;
use crate::job::group::MergeState;
use crate::job::{Colour, Kind, Record, Verdict};
use crate::store::Store;
use crate::sys::blocking;
use crate::sys::git::Git;
use crate::worker::Run;
use crate::worker::checking::{Checker, Place, Subject};

/// Returns `None` if the graph has no loop.
pub async fn verdict(run: &Run, checkout: &Git, merged: &MergeState) -> Result<Option<Verdict>> {
    let members = run.members.borrow().clone();
    let mut loops = Vec::new();
    for member in members.iter().filter(|member| member.commit.is_some()) {
        let jobs = run.store.job_of(member).into_iter().flat_map(|job| loops_of(&run.store, job));
        loops.extend(jobs.map(|job| (member.label(), job)));
    }
    let plans = loops.iter().filter_map(|(_, job)| job.plan.kind.check_loop());
    // A later loop that may change the tests may change an earlier one's too.
    let allows_test_changes = plans.clone().any(|it| it.manifest.allow_test_changes == Some(true));
    let git = checkout.clone();
    let tip = merged.tip.clone();
    let tree = blocking::run(move || git.tree_of(&tip)).await?;
    let mut combined = None;
    for (label, job) in &loops {
        let (Some(plan), Some(own)) = (job.plan.kind.check_loop(), job.verdict()) else { continue };
        let verdict = combined.get_or_insert_with(|| Verdict {
            tree: tree.clone(),
            colour: Colour::Green,
            ..Verdict::default()
        });
        let mut found = own.clone();
        if own.is_green() && own.tree != tree {
            run.say(&format!("running the checks of {label} on the combined work"));
            let subdir = job.plan.dir.strip_prefix(&checkout.top).unwrap_or("".as_ref());
            let mut suite = plan.suite(subdir);
            suite.tolerated = job.progress.loop_state.clone().unwrap_or_default().tolerated;
            suite.allow_test_changes = allows_test_changes;
            let checker = Checker::new(run, suite, checkout.clone());
            // Compare with the tests as this loop left them, which later work must not have
            // weakened.
            let git = checkout.clone();
            let left = own.tree.clone();
            let start = merged.start.clone();
            let base = blocking::run(move || git.keep(&left, &[&start], "A loop's work")).await?;
            let subject = Subject { tree: tree.clone(), base, place: Place::Clean(None) };
            let before = checker.known(&subject.with_tree(&own.tree)).unwrap_or_default();
            found = checker.judge(&subject, &before).await?.verdict;
            found.why = found.why.map(|why| format!("on the combined work, {why}"));
        }
        verdict.test_edits.extend(own.test_edits.iter().chain(&found.test_edits).cloned());
        verdict.test_edits.sort();
        verdict.test_edits.dedup();
        if !found.is_green() && verdict.colour != Colour::Red {
            verdict.colour = found.colour;
            verdict.why = found.why.map(|why| format!("{label}: {why}"));
            verdict.test_diff = found.test_diff;
        }
    }
    Ok(combined)
}

/// The job itself if it is a loop, a race's winner, or the loops of a graph within the graph.
fn loops_of(store: &Store, job: Record) -> Vec<Record> {
    match (&job.plan.kind, &job.progress.winner) {
        (Kind::Loop(_), _) => vec![job],
        (_, Some(winner)) => store.read(winner).into_iter().flatten().collect(),
        _ => {
            let merged = job.progress.members.iter().filter(|member| member.commit.is_some());
            merged.filter_map(|it| store.job_of(it)).flat_map(|it| loops_of(store, it)).collect()
        }
    }
}
