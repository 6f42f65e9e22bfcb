//! Looking for a line in a job's log. A pattern can take any time, so this has a thread of its own,
//! and the job never waits for it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::error::Result;
use crate::job::{Name, report};
use crate::store::Store;
use crate::store::log::LogReader;
use crate::sys::blocking::{self, Offloaded};
use crate::text::{Lines, Pattern};

pub struct Search {
    store: Store,
    scanner: Offloaded<Scanner>,
    missed: Arc<Missed>,
}

const MAX_KEPT: usize = 5;

#[derive(Default)]
pub struct Matches {
    pub count: u64,
    pub newest: Vec<String>,
}

impl Matches {
    pub fn add(&mut self, more: Self) {
        self.count += more.count;
        self.newest.extend(more.newest);
        self.newest.drain(..self.newest.len().saturating_sub(MAX_KEPT));
    }

    fn push(&mut self, line: String) {
        self.add(Self { count: 1, newest: vec![line] });
    }
}

struct Scanner {
    pattern: Pattern,
    log: LogReader,
    lines: Lines,
    /// Whether the unfinished line has been counted already.
    has_open_match: bool,
    missed: Arc<Missed>,
}

#[derive(Default)]
struct Missed {
    costly_lines: AtomicU64,
    /// Whether the last, unfinished line was too costly when it was last tried.
    costly_end: AtomicBool,
    gap: AtomicBool,
}

impl Search {
    /// From the start of what the log has now, or from its end.
    pub fn new(store: &Store, job: &Name, pattern: Pattern, only_new: bool) -> Result<Self> {
        let mut log = store.follow_log(job)?;
        let missed = Arc::default();
        only_new.then(|| log.keep_within(0));
        tracing::debug!(%job, "searching the log");
        let scanner = Scanner {
            pattern,
            log,
            lines: Lines::default(),
            has_open_match: false,
            missed: Arc::clone(&missed),
        };
        Ok(Self { store: store.clone(), scanner: Offloaded::new(scanner), missed })
    }

    /// The matching lines in what is new in the log, and in `unlogged`.
    pub async fn next(&self, unlogged: Vec<u8>, only_first: bool) -> Result<Matches> {
        let found = self.scanner.with(move |scanner| scanner.scan(&unlogged, only_first)).await;
        found.map_err(self.store.cannot("read a log"))
    }

    pub fn costly_lines(&self) -> u64 {
        self.missed.costly_lines.load(Relaxed) + u64::from(self.missed.costly_end.load(Relaxed))
    }

    /// A warning that the search may have missed a matching line, if it may have.
    pub fn doubt(&self) -> Option<String> {
        match self.costly_lines() {
            0 => self
                .missed
                .gap
                .load(Relaxed)
                .then(|| "The log was cut before all of it had been searched.".into()),
            lines => Some(report::too_costly(lines)),
        }
    }
}

impl Scanner {
    fn scan(&mut self, mut unlogged: &[u8], only_first: bool) -> io::Result<Matches> {
        let mut found = Matches::default();
        loop {
            let chunk = match self.log.read()? {
                [] if unlogged.is_empty() => break,
                [] => std::mem::take(&mut unlogged),
                chunk => chunk,
            };
            let lines = self.lines.push(chunk);
            self.missed.gap.store(self.log.has_gap, Relaxed);
            for line in lines {
                blocking::check_cancelled()?;
                match self.pattern.matches(&line) {
                    _ if std::mem::take(&mut self.has_open_match) => {}
                    Some(true) => found.push(line),
                    Some(false) => {}
                    None => _ = self.missed.costly_lines.fetch_add(1, Relaxed),
                }
                if only_first && found.count > 0 {
                    return Ok(found);
                }
            }
        }
        // Also try the unfinished line, since a prompt does not end in a newline.
        let end = if self.has_open_match { None } else { self.lines.unfinished() };
        let matches = end.as_ref().map_or(Some(false), |line| self.pattern.matches(line));
        self.missed.costly_end.store(matches.is_none(), Relaxed);
        if matches == Some(true)
            && let Some(line) = end
        {
            found.push(line);
            self.has_open_match = true;
        }
        Ok(found)
    }
}
