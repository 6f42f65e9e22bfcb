//! The graph worker: loops and commands in worktrees of their own, whose work is merged into one.

mod combine;

use self::combine::Combiner;
use super::members::{self, Rules, describe, record_of};
use super::{Run, isolation};
use crate::control::prepare;
use crate::error::{OrLog, Result};
use crate::job::{Graph, Member, Outcome, Plan, Record, Status};
use crate::store::Store;
use crate::sys::blocking::{self, Offloaded};
use crate::text::{Excerpt, Limit};

/// The room that all failed nodes' last words have in the result.
const LAST_WORDS_BYTES: usize = 32_000;

struct Nodes<'a> {
    run: &'a Run,
    combiner: Offloaded<Combiner>,
}

pub async fn work(run: &Run, graph: &Graph) -> Result<Outcome> {
    members::enrol(run, &graph.members);
    let job = run.record().clone();
    let combiner = blocking::run(move || Combiner::new(&job)).await?;
    let Some(_alone) = isolation::claim_tree(run, &combiner.git)? else {
        return Ok(isolation::taken());
    };
    let failure = members::run_all(
        run,
        &graph.members,
        &mut Nodes { run, combiner: Offloaded::new(combiner) },
    )
    .await?;
    Ok(match failure {
        Some(why) => Outcome::failed(why),
        None if members::states(run).iter().all(|node| node.status == Status::Done) => {
            Outcome::exited(0)
        }
        None => Outcome::awaiting_review(),
    })
}

impl Rules for Nodes<'_> {
    /// A partial node is a loop that is green and awaits a person.
    fn is_success(status: Status) -> bool {
        matches!(status, Status::Done | Status::Partial)
    }

    async fn plan(&mut self, member: &Member) -> Result<Plan> {
        let after = member.after.clone();
        let isolation = self.combiner.with(move |combiner| combiner.isolation_for(&after)).await?;
        Ok(Plan { isolation: Some(isolation), ..member.plan.clone() })
    }

    async fn collect(&mut self, member: &Member, job: Record) -> (Status, Option<String>) {
        let (mut status, mut notes) = (job.status, Vec::from_iter(job.error.clone()));
        if Self::is_success(status) {
            let (name, node) = (member.name.clone(), job.clone());
            match self.combiner.with(move |combiner| combiner.gather(&name, &node)).await {
                Ok(changes) => {
                    self.run.note(|progress| progress.changes = changes.or(progress.changes.take()))
                }
                Err(cause) => (status, notes) = (Status::Failed, vec![cause.to_string()]),
            }
        }
        // One worktree is left to review. What did not get into it is said to be elsewhere.
        if let Some(path) = job.kept_worktree().map(|tree| tree.path.display().to_string()) {
            let (work, ignored) = match prepare::discard(&self.run.store, &job, None)
                .await
                .or_log("discard a node's worktree")
            {
                Some(gone) => (gone.saved.filter(|_| !Self::is_success(status)), gone.moved),
                None => (Some(path), None),
            };
            notes.extend(work.map(|place| format!("its work is in {place}")));
            notes.extend(ignored.map(|dir| format!("its ignored files are in {}", dir.display())));
        }
        (status, (!notes.is_empty()).then(|| notes.join("; ")))
    }
}

pub fn conclude(run: &Run, graph: &Graph, parts: &[Record]) {
    members::settle(run, parts);
    let mut lines = Vec::new();
    for node in members::states(run) {
        lines.push(describe(&node));
        let failed = record_of(&node, parts)
            .filter(|job| matches!(job.status, Status::Failed | Status::Timeout));
        lines.extend(
            failed.map(|job| last_words(&run.store, job, LAST_WORDS_BYTES / graph.members.len())),
        );
    }
    let is_last =
        |node: &&Member| !graph.members.iter().any(|later| later.after.contains(&node.name));
    if graph.members.iter().filter(is_last).count() > 1 {
        lines.push("No node has checked all of this work together.".into());
    }
    run.note(|progress| progress.result = Some(lines.join("\n")));
}

/// Why a node failed: a loop's verdict, or the end of a command's output.
fn last_words(store: &Store, job: &Record, bytes: usize) -> String {
    let limit = Limit { lines: 10, bytes: bytes.min(1000) };
    let verdict = job.progress.result.as_deref().map(|verdict| Excerpt::head(verdict, limit));
    let said = verdict.unwrap_or_else(|| store.tail(&job.name, limit)).text;
    let said = if said.is_empty() { "(no output)" } else { &said };
    said.lines().fold(format!("  from {}:", job.name), |all, line| format!("{all}\n  {line}"))
}
