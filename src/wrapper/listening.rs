//! Telling the parent of a server that is up, although no line has matched its `notify_on`. The
//! pattern is often a guess at what the server prints.

use std::rc::Rc;
use std::time::Duration;

use crate::control::ports;
use crate::error::OrLog;
use crate::job::{Notice, NoticeId, NoticeKind, report};
use crate::sys;
use crate::text::Limit;
use crate::worker::Run;

/// Many servers open their port a moment before they say so.
const GRACE: Duration = Duration::from_secs(3);

/// The pauses between looks double, up to this one.
const LONGEST_PAUSE: Duration = Duration::from_secs(16);

/// It tells once at most.
pub async fn watch(run: Rc<Run>) {
    let Some(parent) = run.record().parent.clone() else { return };
    let mut changes = run.changes.subscribe();
    let mut pause = Duration::from_secs(1);
    let mut was_listening = false;
    let record = loop {
        tokio::time::sleep(if was_listening { GRACE } else { pause }).await;
        let mut record = run.record().clone();
        ports::look_up(&run.store, [&mut record]).await;
        if run.record().progress.matched || !run.record().is_live() {
            return;
        }
        let is_listening = !record.progress.ports.is_empty();
        if is_listening && was_listening {
            break record;
        }
        was_listening = is_listening;
        if record.running_at.is_some() && pause < LONGEST_PAUSE {
            pause *= 2;
        } else if !is_listening {
            // For a job that is queued or has long been silent, sleep until it changes.
            _ = changes.changed().await;
        }
    };
    let last = run.store.tail(&run.name, Limit::lines(1)).text;
    let text = report::listening(&record, &last);
    let notice = Notice {
        id: NoticeId::listening(&run.name),
        line: Some(last),
        ..Notice::new(&record, NoticeKind::Quiet, text, sys::now())
    };
    run.store.post(&parent, &notice).or_log("tell of a port");
}
