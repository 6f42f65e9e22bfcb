//! Telling a parent that its job has ended.

use super::syntax;
use crate::error::{OrLog, Result};
use crate::job::{Notice, NoticeKind, Record, Status, report};
use crate::store::{Step, Store};
use crate::sys;
use crate::text::Limit;

pub fn post_result(store: &Store, record: &Record) -> Result<()> {
    store.note_step(Step::Ended, record);
    let Some(parent) = &record.parent else { return Ok(()) };
    if record.plan.kind.agent().is_some() {
        store.withdraw_questions(parent, &record.name).or_log("withdraw a question");
    }
    if record.quiet {
        return Ok(());
    }
    let text = full_report(store, record, report::notice_output(record));
    store.post(parent, &Notice::new(record, NoticeKind::Finished, text, sys::now()))
}

/// The report on a job, with the end of its output. For a failed command, it adds the errors from
/// earlier in the output.
pub fn full_report(store: &Store, record: &Record, limit: Limit) -> String {
    let mut output = store.tail(&record.name, limit);
    let mut errors = String::new();
    if output.cut
        && record.progress.result.is_none()
        && matches!(record.status, Status::Failed | Status::Timeout)
    {
        let room = Limit { lines: 15, bytes: 1200.min(limit.bytes / 2) };
        errors = store.log(&record.name).map(|log| log.first_errors(room).text).unwrap_or_default();
        if errors.lines().all(|line| line == "…" || output.text.contains(line)) {
            errors.clear();
        } else {
            let lines = limit.lines.min(Limit::MAX.lines - 2 * room.lines);
            output = store.tail(&record.name, Limit { lines, bytes: limit.bytes - errors.len() });
        }
    }
    let mut record = record.clone();
    if record.plan.kind.agent().is_none() {
        let result = record.progress.result.take();
        record.progress.result = result.map(|text| syntax::calls_about(&record.name, &text));
    }
    report::full(&record, summary(&record), &errors, &output, &store.log_path(&record.name))
}

/// The headline and the remarks, for a model.
pub fn summary(record: &Record) -> String {
    syntax::for_model(&report::summary(record, sys::now()))
}
