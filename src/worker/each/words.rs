//! A list's result: its totals, its failures, and its agents' answers.

use crate::job::each::Totals;
use crate::job::{Item, Name, Status};
use crate::store::Store;
use crate::store::log::LogReader;
use crate::text::{Excerpt, Limit, count, listed, one_line};

const MAX_FAILURES: usize = 10;
const FAILURES_BYTES: usize = 2000;
const MAX_ANSWERS: usize = 100;
const ANSWERS_BYTES: usize = 30_000;

pub fn result(store: &Store, job: &Name, items: &[Item]) -> String {
    let those =
        |test: fn(&Item) -> bool| items.iter().filter(|item| test(item)).collect::<Vec<_>>();
    let title = |item: &Item| format!("{} ({})", item.number, one_line(&item.text, 60));
    let mut lines = vec![format!("{}.", Totals { running: 0, ..Totals::of(items) })];
    let flaky = those(|item| item.status == Status::Done && item.attempts.is_some());
    lines.extend((!flaky.is_empty()).then(|| {
        format!(
            "Flaky, and done on a retry: {}.",
            listed(&flaky.into_iter().map(title).collect::<Vec<_>>())
        )
    }));
    let cut_short = those(|item| item.status == Status::Running);
    lines.extend((!cut_short.is_empty()).then(|| {
        format!("Cut short: {}.", listed(&cut_short.into_iter().map(title).collect::<Vec<_>>()))
    }));

    let failed = those(Item::has_failed);
    for item in failed.iter().take(MAX_FAILURES) {
        lines.push(format!(
            "Item {}: {}",
            title(item),
            one_line(item.error.as_deref().unwrap_or_default(), 100)
        ));
        let limit = Limit { lines: 10, bytes: FAILURES_BYTES / failed.len().min(MAX_FAILURES) };
        let log = LogReader::open(store.log_of_item(job, item)).map(|log| log.tail(limit));
        lines.extend(log.unwrap_or_default().text.lines().map(|line| format!("  {line}")));
    }
    if let more @ 1.. = failed.len().saturating_sub(MAX_FAILURES) {
        lines.push(format!("And {}.", count(more, "more failure")));
    }
    let answered = those(|item| item.status == Status::Done && item.job.is_some());
    for item in answered.iter().take(MAX_ANSWERS) {
        let share = answered.len().min(MAX_ANSWERS);
        let answer = item
            .job
            .as_ref()
            .and_then(|job| store.read(job).ok()??.progress.result)
            .unwrap_or_default();
        let Excerpt { text, cut } =
            Excerpt::head(&answer, Limit { lines: 1500 / share, bytes: ANSWERS_BYTES / share });
        lines.push(format!("\nItem {}:\n{text}{}", title(item), if cut { " …" } else { "" }));
    }
    if items.iter().any(|item| item.status != Status::Done) || answered.len() > MAX_ANSWERS {
        lines.push(format!("`pi-bg items {job}` lists them, and `pi-bg restart {job} --failed` runs those that are not done."));
    }
    lines.join("\n")
}
