//! The sentences below a job's headline: what is unusual about it, and what became of its files.

use std::path::Path;
use std::time::Duration;

use super::phrases::{place, ports, processes, resumes_at};
use crate::error::Error;
use crate::job::machine::{Code, RemoteState};
use crate::job::worktree::Loss;
use crate::job::{Colour, Condition, Io, Kind, Record, Status};
use crate::text::{count, listed, one_line};

/// What else a reader must know about how the job ended.
pub fn remarks(record: &Record) -> Vec<String> {
    let mut remarks = Vec::new();
    if !record.leftovers.is_empty() {
        remarks.push(format!("Stopped what it left running: {}.", processes(&record.leftovers)));
    }
    if !record.survivors.is_empty() {
        remarks.push(format!("Could not stop: {}.", processes(&record.survivors)));
    }
    if let Some(error) = &record.log_error {
        remarks.push(format!("The log is incomplete: {}.", one_line(error, 100)));
    }
    let progress = &record.progress;
    if progress.unsearched_lines > 0 {
        remarks.push(too_costly(progress.unsearched_lines));
    }
    remarks.extend(ports(record).map(|ports| format!("It listens on {ports}.")));
    if progress.condition == Some(Condition::Paused) {
        remarks.push("A person has taken it over, and chooses whether it goes on.".into());
    }
    if progress.flaky && progress.items.is_none() {
        remarks.push("It was flaky: it succeeded only on a retry.".into());
    }
    remarks.extend(
        resumes_at(record)
            .map(|time| format!("It goes on at {time}, when its usage limit resets.")),
    );
    if record.is_live()
        && let Some(place) = place(record)
    {
        remarks.push(format!("It is {place}."));
    }
    if let Some(remote) = &progress.remote {
        remarks.extend(remote_files(record, remote));
    }
    if progress.condition == Some(Condition::Blocked) {
        remarks.push(match progress.landings.last().and_then(|it| it.error.as_ref()) {
            Some(why) => waits_to_land(why),
            None => format!("{WAITS_TO_LAND}. Its log says what is in the way."),
        });
    }
    if record.is_interrupted() {
        remarks.push("If nobody meant to stop it, `pi-bg recover` takes it up.".into());
    }
    if progress.untold_matches > 0 {
        remarks.push(format!(
            "Since the last notice it printed {}. The last: {}",
            count(progress.untold_matches, "more matching line"),
            progress.last_untold.as_deref().unwrap_or_default()
        ));
    }
    if has_quit_early(record) {
        remarks.push("If it was meant to keep running, it may have quit because its input is empty. --interactive keeps that open.".into());
    }
    if let Some(attempts @ 2..) = progress.attempts {
        let models = one_line(&progress.models_tried.join(", "), 200);
        let with = if progress.models_tried.len() > 1 {
            format!(", with {models}")
        } else {
            String::new()
        };
        remarks.push(format!("It made {attempts} attempts{with}."));
    }
    let has_answer = matches!(record.status, Status::Done | Status::Partial);
    if record.plan.kind.agent().is_some()
        && has_answer
        && progress.usage.is_some_and(|u| u.tools == 0)
    {
        remarks.push("It called no tool, so it read, ran and changed nothing.".into());
    }
    for steer in progress.undelivered.iter().take(5) {
        remarks.push(format!("This steer never reached it: {}", one_line(steer, 100)));
    }
    if !progress.outliving.is_empty() {
        remarks.push(format!("It left these jobs running: {}.", listed(&progress.outliving)));
    }
    if record.verdict().is_some_and(|verdict| verdict.colour == Colour::Unchecked) {
        remarks.push("Its work has changed since the checks ran, so it is unchecked.".into());
    }
    if !record.is_live() {
        remarks.extend(files(record));
        remarks.extend(losses(&progress.losses));
    }
    remarks
}

pub const WAITS_TO_LAND: &str = "The work waits to land";

pub fn waits_to_land(why: &Error) -> String {
    let why = one_line(&why.to_string(), 900);
    format!("{WAITS_TO_LAND}, since {why}. It goes on by itself once the way is clear.")
}

pub fn too_costly(lines: u64) -> String {
    format!(
        "The pattern was too costly to try on {}, so it may have missed a match. Use fewer back-references and look-arounds.",
        count(lines, "line")
    )
}

/// Remarks on the files that were not sent, those that are still on the machine, and those that
/// were fetched.
fn remote_files(record: &Record, remote: &RemoteState) -> Vec<String> {
    let mut remarks = Vec::from_iter(remote.stranded.as_ref().map(|why| one_line(why, 500)));
    if record.status == Status::Failed
        && let Some(held) = remote.code.as_ref().and_then(Code::held_back)
    {
        remarks.push(format!("Some files were {}.", one_line(&held, 500)));
    }
    let has_globs = record.plan.on.as_ref().is_some_and(|on| !on.fetch.is_empty());
    if let Some(dir) = remote.fetched.as_ref().map(|dir| dir.display()) {
        remarks.push(match remote.code {
            Some(_) => format!("Its fetched files are in {dir}, and land with its work."),
            None => format!("Its fetched files are in {dir}, until you move or delete them."),
        });
    } else if has_globs && remote.outcome.is_some() && remote.stranded.is_none() {
        remarks.push("It has written no file to fetch.".into());
    }
    remarks
}

/// Some watchers, such as esbuild's, take the end of their input as the sign to stop.
fn has_quit_early(record: &Record) -> bool {
    let Kind::Bash(bash) = &record.plan.kind else { return false };
    let mut words = bash.command.split(|c: char| !c.is_alphanumeric());
    bash.io != Io::Interactive
        && record.status == Status::Done
        && record.elapsed(0) < Duration::from_secs(5)
        && words.any(|word| word == "watch" || word == "serve")
}

/// What has become of an ended job's files.
pub fn files(record: &Record) -> Vec<String> {
    let changes = record.progress.changes.as_deref().filter(|changes| !changes.is_empty());
    let mut lines: Vec<_> =
        changes.map(|changes| format!("Changed: {}.", listed(changes))).into_iter().collect();
    if let Some(tree) = &record.workspace.worktree {
        let why = tree
            .kept_for
            .as_ref()
            .map(|why| format!(" ({})", one_line(why, 400)))
            .unwrap_or_default();
        let path = one_line(&tree.path.to_string_lossy(), 300);
        lines.push(match (tree.removed, &tree.saved) {
            (true, _) if tree.landed => "Its work has landed, and its worktree was removed.".into(),
            (false, _) if tree.landed => format!("Its work has landed. Its worktree is still at {path}."),
            (true, Some(saved)) => format!("Its worktree was discarded; the work is in the git ref {saved}."),
            (true, None) => "Its worktree had no changes, and was removed.".into(),
            (false, _) => format!(
                "Its worktree is kept at {path}{why}. `pi-bg worktree diff {name}` shows the work; merge or discard in place of diff settles it.",
                name = record.name
            ),
        });
    }
    lines
}

/// What checkouts have lost, and how to get it back.
fn losses(all: &[Loss]) -> Vec<String> {
    const SHOWN: usize = 2;
    let mut lines: Vec<_> = all.iter().filter_map(loss).collect();
    if lines.len() > SHOWN {
        let more = count(lines.split_off(SHOWN).len(), "more member");
        lines.push(format!("The same goes for {more}; the status of each has the details."));
    }
    lines
}

fn loss(loss: &Loss) -> Option<String> {
    let word = |path: &Path| {
        let path = path.to_string_lossy();
        shlex::try_quote(&path).unwrap_or_default().into_owned()
    };
    let checkout = word(&loss.checkout);
    let copies = loss.copies.as_deref().map(word);
    if !loss.is_compared {
        return Some(format!("The uncommitted work from before it began is saved in {}.", copies?));
    }
    let mut text = if loss.is_off_limits {
        format!(
            "This machine cannot keep an agent out of {checkout}, and the job or someone else has changed it."
        )
    } else {
        format!("Uncommitted work from before it began is gone from {checkout}.")
    };
    let short = |files: &Option<String>| files.as_ref().map(|files| one_line(files, 200));
    text.extend(loss.head.as_ref().map(|head| format!(" HEAD has moved from {head:.10}.")));
    text.extend(short(&loss.added).map(|files| format!(" New: {files}.")));
    text.extend(short(&loss.unsaved).map(|files| format!(" There is no copy of: {files}.")));
    text.extend(loss.staged.as_ref().map(|name| format!(" What was staged is saved as {name}.")));
    if let (Some(files), Some(copies)) = (short(&loss.saved), copies) {
        text += &format!(
            " If that was not meant, this puts back {files}: cp -RPf {copies}/. {checkout}"
        );
    }
    Some(text)
}
