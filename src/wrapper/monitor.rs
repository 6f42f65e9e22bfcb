//! `--notify-on`: noting a match, and telling the parent of it. The search follows the log at its
//! own pace, so it holds up neither the job nor its end.

use std::cell::Cell;
use std::convert::Infallible;
use std::rc::{Rc, Weak};
use std::time::Duration;

use tokio::sync::watch;

use crate::control::ports;
use crate::control::search::{Matches, Search};
use crate::error::{OrLog, Result};
use crate::job::{Notice, NoticeId, NoticeKind, report};
use crate::store::{WRITE_RETRY, with_room};
use crate::sys;
use crate::text::{Pattern, one_line};
use crate::worker::Run;

/// Lets the lines that are printed together, such as a run's failures, share a notice.
const GATHER: Duration = Duration::from_millis(500);

const MAX_INTERVAL: Duration = Duration::from_secs(1800);

#[derive(Clone)]
pub struct Monitor {
    search: Weak<Search>,
    /// How many looks at the log have begun and ended. It closes once the search is over.
    looks: watch::Receiver<Looks>,
    repeats: Rc<RepeatedMatches>,
}

/// The state of a repeating `notify_on`.
#[derive(Default)]
struct RepeatedMatches {
    untold: watch::Sender<Matches>,
    posted: Cell<u32>,
    /// How many of the matches in the log an earlier wrapper has told of.
    told_before: Cell<u64>,
}

impl RepeatedMatches {
    /// A job on another machine outlives its wrapper, so the next wrapper continues the numbering
    /// of its notices.
    fn of(run: &Run) -> Self {
        let this = Self::default();
        let parent = run.record().parent.clone().unwrap_or_default();
        while let Some(notice) = run.store.posted(&parent, &Self::id(run, this.posted.get() + 1)) {
            this.posted.update(|posted| posted + 1);
            this.told_before.update(|told| told + notice.count.unwrap_or(1));
        }
        this
    }

    fn add(&self, mut found: Matches) {
        found.count = found.count.saturating_sub(self.told_before.take());
        found.newest.drain(..found.newest.len().saturating_sub(found.count as usize));
        self.untold.send_modify(|untold| untold.add(found));
    }

    fn id(run: &Run, number: u32) -> NoticeId {
        let first = NoticeId::new(&run.name, NoticeKind::Matched);
        if number > 1 { first.numbered(number) } else { first }
    }

    fn is_last_acked(&self, run: &Run) -> bool {
        self.posted.get() == 0 || run.store.was_acked(&Self::id(run, self.posted.get()))
    }

    async fn tell(&self, run: &Run) {
        let found = self.untold.send_replace(Matches::default());
        // A wait or the job's end may have taken them.
        if found.count > 0 {
            self.posted.update(|posted| posted + 1);
            post(run, found, Some(self.posted.get())).await;
        }
    }
}

#[derive(Default)]
struct Looks {
    begun: u64,
    ended: u64,
}

impl Monitor {
    pub fn start(run: &Rc<Run>) -> Result<Option<Self>> {
        let Some(pattern) = run.plan.kind.notify_on() else {
            return Ok(None);
        };
        let search = Rc::new(Search::new(&run.store, &run.name, Pattern::new(pattern)?, false)?);
        let (sender, looks) = watch::channel(Looks::default());
        let repeats = Rc::new(RepeatedMatches::of(run));
        let monitor = Self { search: Rc::downgrade(&search), looks, repeats: Rc::clone(&repeats) };
        let is_repeating = run.plan.kind.alerts().is_some_and(|alerts| alerts.repeat);
        if !is_repeating {
            tokio::task::spawn_local(super::listening::watch(Rc::clone(run)));
        }
        let repeats = (is_repeating && run.record().parent.is_some()).then_some(repeats);
        if let Some(repeats) = repeats.clone() {
            tokio::task::spawn_local(repeat(Rc::clone(run), repeats));
        }
        tokio::task::spawn_local(follow(Rc::clone(run), search, sender, repeats));
        Ok(Some(monitor))
    }

    /// Returns when all that has been printed so far has been searched, or a match has been posted.
    pub async fn caught_up(&self, run: &Run) {
        let mut looks = self.looks.clone();
        let begun = looks.borrow().begun;
        run.changes.send_replace(());
        _ = looks.wait_for(|looks| looks.ended > begun).await;
    }

    /// A wait has returned this line. If it is all that is being held back, it is posted now, so that
    /// the wait's reply can cover its notice.
    pub async fn post_if_only(&self, run: &Run, line: &str) {
        if self.repeats.untold.borrow().newest == [line] && self.repeats.is_last_acked(run) {
            self.repeats.tell(run).await;
        }
    }

    pub fn note_misses(&self, run: &Run) {
        let costly = self.search.upgrade().map_or(0, |search| search.costly_lines());
        let mut untold = self.repeats.untold.send_replace(Matches::default());
        run.note(|progress| {
            progress.unsearched_lines = costly;
            progress.untold_matches = untold.count;
            progress.last_untold = untold.newest.pop().map(|line| one_line(&line, 200));
        });
    }
}

/// Without `repeats`, it ends with the first.
async fn follow(
    run: Rc<Run>,
    search: Rc<Search>,
    looks: watch::Sender<Looks>,
    repeats: Option<Rc<RepeatedMatches>>,
) {
    let mut changes = run.changes.subscribe();
    changes.mark_changed();
    while changes.changed().await.is_ok() {
        looks.send_modify(|looks| looks.begun += 1);
        let found = tokio::select! {
            found = search.next(run.output.unlogged.take(), repeats.is_none()) => found,
            never = admit_misses(&run, &search) => match never {},
        };
        let Some(found) = found.or_log("search the log") else { return };
        if found.count > 0 {
            note_match(&run).await;
        }
        match &repeats {
            Some(repeats) => repeats.add(found),
            None if found.count == 0 => {}
            None => return post(&run, found, None).await,
        }
        looks.send_modify(|looks| looks.ended += 1);
        note_misses(&run, &search);
    }
}

/// For the jobs that wait for it with `--after-match`.
async fn note_match(run: &Run) {
    let was_noted = run.note(|progress| std::mem::replace(&mut progress.matched, true));
    // A job that is over may have no record any more.
    let store = || async { if run.record().is_live() { run.update(|_| {}) } else { Ok(()) } };
    if !was_noted {
        with_room(store).await.or_log("note a match");
    }
}

/// Notes skipped lines while the search runs. One search can take hours, and meanwhile the record
/// must not suggest that every line was tried.
async fn admit_misses(run: &Run, search: &Search) -> Infallible {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        note_misses(run, search);
    }
}

fn note_misses(run: &Run, search: &Search) {
    let costly = search.costly_lines();
    let before = run.note(|progress| std::mem::replace(&mut progress.unsearched_lines, costly));
    // A job that is over may have no record any more.
    if before == 0 && costly > 0 && run.record().is_live() {
        run.save();
    }
}

/// Posts one notice at a time, at growing intervals while the matches keep coming.
async fn repeat(run: Rc<Run>, repeats: Rc<RepeatedMatches>) {
    let least = run.settings.repeat_interval;
    let mut arrivals = repeats.untold.subscribe();
    let mut interval = least;
    loop {
        _ = arrivals.wait_for(|untold| untold.count > 0).await;
        tokio::time::sleep(GATHER).await;
        if !repeats.is_last_acked(&run) {
            tokio::time::sleep(least.min(Duration::from_secs(2))).await;
            continue;
        }
        repeats.tell(&run).await;
        tokio::time::sleep(interval).await;
        let is_flood = repeats.untold.borrow().count > 0;
        interval = if is_flood { (interval * 2).min(MAX_INTERVAL.max(least)) } else { least };
    }
}

async fn post(run: &Run, Matches { count, mut newest }: Matches, number: Option<u32>) {
    let mut record = run.record().clone();
    let Some(parent) = record.parent.clone() else { return };
    ports::look_up(&run.store, [&mut record]).await;
    let text = report::matched(&record, count, &newest);
    let mut notice = Notice::new(&record, NoticeKind::Matched, text, sys::now());
    notice.line = newest.pop();
    notice.count = number.and(Some(count));
    notice.id = RepeatedMatches::id(run, number.unwrap_or(1));
    while run.store.post(&parent, &notice).or_log("post a match").is_none() {
        tokio::time::sleep(WRITE_RETRY).await;
    }
}
