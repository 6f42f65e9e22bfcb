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

struct Scanner {
    pattern: Pattern,
    log: LogReader,
    lines: Lines,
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
    /// From the start of what the log has now.
    pub fn new(store: &Store, job: &Name, pattern: Pattern) -> Result<Self> {
        let (log, missed) = (store.follow_log(job)?, Arc::default());
        tracing::debug!(%job, "searching the log");
        let scanner =
            Scanner { pattern, log, lines: Lines::default(), missed: Arc::clone(&missed) };
        Ok(Self { store: store.clone(), scanner: Offloaded::new(scanner), missed })
    }

    /// The first matching line in what is new in the log, or else in `unlogged`.
    pub async fn next(&self, unlogged: Vec<u8>) -> Result<Option<String>> {
        let found = self.scanner.with(move |scanner| scanner.scan(&unlogged)).await;
        found.map_err(self.store.cannot("read a log"))
    }

    pub fn costly_lines(&self) -> u64 {
        self.missed.costly_lines.load(Relaxed) + u64::from(self.missed.costly_end.load(Relaxed))
    }

    /// Why finding nothing may not mean that no line matches.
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
    fn scan(&mut self, unlogged: &[u8]) -> io::Result<Option<String>> {
        while let chunk @ [_, ..] = self.log.read()? {
            let lines = self.lines.push(chunk);
            self.missed.gap.store(self.log.has_gap, Relaxed);
            if let found @ Some(_) = self.first_match(lines)? {
                return Ok(found);
            }
        }
        let lines = self.lines.push(unlogged);
        if let found @ Some(_) = self.first_match(lines)? {
            return Ok(found);
        }
        // A prompt never gets its newline.
        let end = self.lines.unfinished();
        let matches = end.as_ref().map_or(Some(false), |line| self.pattern.matches(line));
        self.missed.costly_end.store(matches.is_none(), Relaxed);
        Ok(end.filter(|_| matches == Some(true)))
    }

    fn first_match(&self, lines: Vec<String>) -> io::Result<Option<String>> {
        for line in lines {
            blocking::check_cancelled()?;
            match self.pattern.matches(&line) {
                Some(true) => return Ok(Some(line)),
                Some(false) => {}
                None => _ = self.missed.costly_lines.fetch_add(1, Relaxed),
            }
        }
        Ok(None)
    }
}
