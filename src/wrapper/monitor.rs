//! `--notify-on`: telling the parent of the first matching line. The search follows the log at its
//! own pace, so it holds up neither the job nor its end.

use std::convert::Infallible;
use std::rc::{Rc, Weak};
use std::time::Duration;

use tokio::sync::watch;

use crate::control::search::Search;
use crate::error::{OrLog, Result};
use crate::job::{Notice, NoticeKind, report};
use crate::store::WRITE_RETRY;
use crate::sys;
use crate::text::Pattern;
use crate::worker::Run;

#[derive(Clone)]
pub struct Monitor {
    search: Weak<Search>,
    /// How many looks at the log have begun and ended. It closes once a match has been posted.
    looks: watch::Receiver<Looks>,
}

#[derive(Default)]
struct Looks {
    begun: u64,
    ended: u64,
}

impl Monitor {
    pub fn start(run: &Rc<Run>) -> Result<Option<Self>> {
        let Some(pattern) = run.plan.kind.notify_on().filter(|_| run.record().parent.is_some())
        else {
            return Ok(None);
        };
        let search = Rc::new(Search::new(&run.store, &run.name, Pattern::new(pattern)?)?);
        let (sender, looks) = watch::channel(Looks::default());
        let monitor = Self { search: Rc::downgrade(&search), looks };
        tokio::task::spawn_local(follow(Rc::clone(run), search, sender));
        Ok(Some(monitor))
    }

    /// Returns when all that has been printed so far has been searched, or a match has been posted.
    pub async fn caught_up(&self, run: &Run) {
        let mut looks = self.looks.clone();
        let begun = looks.borrow().begun;
        run.changes.send_replace(());
        _ = looks.wait_for(|looks| looks.ended > begun).await;
    }

    pub fn note_misses(&self, run: &Run) {
        let costly = self.search.upgrade().map_or(0, |search| search.costly_lines());
        run.note(|progress| progress.unsearched_lines = costly);
    }
}

async fn follow(run: Rc<Run>, search: Rc<Search>, looks: watch::Sender<Looks>) {
    let mut changes = run.changes.subscribe();
    changes.mark_changed();
    while changes.changed().await.is_ok() {
        looks.send_modify(|looks| looks.begun += 1);
        let found = tokio::select! {
            found = search.next(run.output.unlogged.take()) => found,
            never = admit_misses(&run, &search) => match never {},
        };
        match found.or_log("search the log") {
            Some(Some(line)) => return post(&run, line).await,
            Some(None) => looks.send_modify(|looks| looks.ended += 1),
            None => return,
        }
        note_misses(&run, &search);
    }
}

/// One look can take hours, and the record must not seem to vouch for it meanwhile.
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

async fn post(run: &Run, line: String) {
    let record = run.record().clone();
    let notice =
        Notice::new(&record, NoticeKind::Matched, report::matched(&record, &line), sys::now());
    let (notice, parent) =
        (Notice { line: Some(line), ..notice }, record.parent.unwrap_or_default());
    while run.store.post(&parent, &notice).or_log("post a match").is_none() {
        tokio::time::sleep(WRITE_RETRY).await;
    }
}
