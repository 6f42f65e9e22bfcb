//! Telling a parent that its job has ended.

use crate::error::{OrLog, Result};
use crate::job::{Notice, NoticeKind, Record, report};
use crate::store::Store;
use crate::sys;

pub fn post_result(store: &Store, record: &Record) -> Result<()> {
    let Some(parent) = &record.parent else { return Ok(()) };
    if record.plan.kind.agent().is_some() {
        store.withdraw_questions(parent, &record.name).or_log("withdraw a question");
    }
    if record.quiet {
        return Ok(());
    }
    let output = store.tail(&record.name, report::notice_output(record));
    let text = report::full(record, &output, &store.log_path(&record.name), sys::now());
    store.post(parent, &Notice::new(record, NoticeKind::Finished, text, sys::now()))
}
