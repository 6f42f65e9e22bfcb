//! `--quiet-after`: telling the parent that a job has fallen silent, or seems to wait at a prompt.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use tokio::time::sleep;

use crate::error::OrLog;
use crate::job::{Notice, NoticeKind, Steering, report};
use crate::sys;
use crate::text::{Limit, signs};
use crate::worker::Run;

/// It tells once, or once for each prompt where those can be answered.
pub async fn watch(run: &Run) -> Infallible {
    let parent = run.record().parent.clone();
    let Some((alerts, parent)) = run.plan.kind.alerts().zip(parent) else { return pending().await };
    let mut limits = [(alerts.prompt_after_ms, true), (alerts.quiet_after_ms, false)];
    limits.sort();
    let mut changes = run.changes.subscribe();
    let printed = || run.output.log.output_bytes();
    let mut number = 0;
    let step = limits.iter().find_map(|limit| limit.0);
    // In steps, so that a flood of output costs nothing here.
    let Some(step) = step.map(|least| Duration::from_millis(least) / 8) else {
        return pending().await;
    };
    loop {
        let before = printed();
        let mut silence = Duration::ZERO;
        for (limit, needs_prompt) in
            limits.iter().filter_map(|&(ms, prompt)| Some((Duration::from_millis(ms?), prompt)))
        {
            while silence < limit && printed() == before {
                let pause = step.max(silence / 8).min(limit - silence);
                sleep(pause).await;
                silence += pause;
            }
            if printed() != before {
                break;
            }
            let prompt = run.store.log(&run.name).ok().and_then(|log| log.unfinished_line());
            let is_prompt = prompt.is_some_and(|line| signs::is_prompt(&line));
            if needs_prompt && !is_prompt {
                continue;
            }
            let record = run.record().clone();
            let last = run.store.tail(&run.name, Limit::lines(1)).text;
            let text = report::quiet(&record, limit, &last, is_prompt);
            let mut notice = Notice {
                line: Some(last),
                ..Notice::new(&record, NoticeKind::Quiet, text, sys::now())
            };
            number += 1;
            if number > 1 {
                notice.id = notice.id.numbered(number);
            }
            run.store.post(&parent, &notice).or_log("tell of a silence");
            if !is_prompt || run.plan.kind.steering() != Steering::Typed {
                return pending().await;
            }
            break;
        }
        while printed() == before {
            _ = changes.changed().await;
        }
    }
}
