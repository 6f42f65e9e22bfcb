//! Two indexes that keep a look at the recent jobs from costing more as history grows: a journal of
//! launches and ends, and a folder of the ended jobs that still need someone. Both are only short
//! cuts, and are made again from the records where they fall short.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::Store;
use crate::error::{OrLog, Result};
use crate::job::{Clock, Millis, Name, Record};
use crate::sys::{files, platform};

const CHUNK: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Launched,
    Ended,
}

impl Store {
    fn journal_path(&self) -> PathBuf {
        self.root.join("history/journal")
    }

    fn unsettled_dir(&self) -> PathBuf {
        self.root.join("history/unsettled")
    }

    /// Nothing is added until the journal has been made whole, from all records.
    pub fn note_step(&self, step: Step, job: &Record) {
        if step == Step::Launched {
            self.note_parent(job).or_log("note a launch");
        }
        let journal = files::private().append(true).open(self.journal_path());
        let written = journal
            .and_then(|mut journal| io::Write::write_all(&mut journal, line(step, job).as_bytes()));
        // A journal that lacks a step would hide the job, so it is made anew when next needed.
        if files::optional(written).or_log("add to the journal").is_none() {
            files::discard(&self.journal_path());
        }
    }

    pub(super) fn note_if_unsettled(&self, job: &Record) {
        if job.is_interrupted() || job.kept_worktree().is_some() {
            files::append(&self.unsettled_dir().join(job.name.as_str()), b"").or_log("index a job");
        }
    }

    /// The ended jobs that are to be recovered, or that have a worktree.
    pub fn unsettled(&self) -> Result<Vec<Record>> {
        if !self.journal_path().exists() {
            self.reindex()?;
        }
        let dir = self.unsettled_dir();
        let names = files::names_in(&dir).map_err(self.cannot("list the jobs"))?;
        let mut jobs = Vec::new();
        for name in names.iter().filter_map(|name| Name::parse(name)) {
            match self.read(&name) {
                Ok(Some(job)) if job.is_interrupted() || job.kept_worktree().is_some() => {
                    jobs.push(job)
                }
                Ok(Some(job)) if job.is_live() => {}
                Ok(_) => files::discard(&dir.join(name.as_str())),
                Err(_) => {}
            }
        }
        Ok(jobs)
    }

    /// Passes the steps to `more`, newest first, for as long as it wants more. Returns whether it
    /// still did at the end, in which case the journal may not have had every job.
    fn walk_history(&self, mut more: impl FnMut(Millis, Step, Name) -> bool) -> Result<bool> {
        let clock = platform::clock();
        let walk = |more: &mut dyn FnMut(Millis, Step, Name) -> bool| -> io::Result<bool> {
            let Some(journal) = files::optional(File::open(self.journal_path()))? else {
                return Ok(true);
            };
            let mut end = journal.metadata()?.len();
            let mut rest = Vec::new();
            while end > 0 {
                let mut chunk = vec![0; end.min(CHUNK) as usize];
                end -= chunk.len() as u64;
                journal.read_exact_at(&mut chunk, end)?;
                chunk.append(&mut rest);
                let start =
                    if end == 0 { 0 } else { memchr::memchr(b'\n', &chunk).unwrap_or(chunk.len()) };
                let text = String::from_utf8_lossy(&chunk[start..]);
                let mut steps = text.lines().rev().filter_map(|line| parse(line, &clock));
                if !steps.all(|(at, step, name)| more(at, step, name)) {
                    return Ok(false);
                }
                rest = chunk[..start].to_vec();
            }
            Ok(true)
        };
        walk(&mut more).map_err(self.cannot("read the journal"))
    }

    /// The names of the jobs that were launched or ended `since` a time, as far back as the `most`
    /// newest launches. They may be more, and some may have been removed.
    pub fn recent(&self, since: Option<Millis>, most: Option<usize>) -> Result<Vec<Name>> {
        let most = most.unwrap_or(usize::MAX);
        let walk = || -> Result<_> {
            let mut launched = HashSet::new();
            let mut ended = Vec::new();
            let has_run_out = self.walk_history(|at, step, name| {
                if Some(at) < since || launched.len() >= most {
                    return false;
                }
                match step {
                    Step::Launched if self.record_path(&name).exists() => _ = launched.insert(name),
                    Step::Launched => {}
                    Step::Ended => ended.push(name),
                }
                true
            })?;
            // Any number of older jobs may have ended since the last launch.
            if launched.len() >= most {
                ended.truncate(most);
            }
            launched.extend(ended);
            Ok((launched, has_run_out))
        };
        let (names, has_run_out) = walk()?;
        if !has_run_out {
            return Ok(names.into_iter().collect());
        }
        match self.names()? {
            all if all.iter().filter(|name| !names.contains(name)).count() < 100 => Ok(all),
            _ => self.reindex().and_then(|()| walk()).map(|(names, _)| names.into_iter().collect()),
        }
    }

    /// Makes both indexes anew, and that of the parents. A step that another process notes meanwhile may be missed until the
    /// next time.
    pub fn reindex(&self) -> Result<()> {
        let clock = platform::clock();
        let mut lines = Vec::new();
        for job in self.names()?.iter().filter_map(|name| self.read(name).ok()?) {
            self.note_if_unsettled(&job);
            self.note_parent(&job)?;
            // The length puts the suffix `-10` after `-9`.
            let length = job.name.as_str().len();
            lines.push((job.launch_time(&clock), length, line(Step::Launched, &job)));
            if job.completed_at.is_some() {
                lines.push((job.end_time(&clock), length, line(Step::Ended, &job)));
            }
        }
        self.finish_parents(!lines.is_empty())?;
        lines.sort();
        if lines.is_empty() {
            files::discard(&self.journal_path());
            files::discard(&self.sequence_path());
            return Ok(());
        }
        let text: String = lines.into_iter().map(|(.., line)| line).collect();
        files::replace(&self.journal_path(), text.as_bytes())
            .map_err(self.cannot("write the journal"))
    }
}

/// `TIME STEP NAME`, and then `BOOT BOOTED_AT` if it is known how the clock was set.
fn line(step: Step, job: &Record) -> String {
    let (time, word, clock) = match (step, job.completed_at) {
        (Step::Ended, Some(at)) => (at, "ended", &job.completed_clock),
        _ => (job.started_at, "launched", &job.started_clock),
    };
    match clock {
        Some(Clock { boot, booted_at }) => {
            format!("{time} {word} {} {boot} {booted_at}\n", job.name)
        }
        None => format!("{time} {word} {}\n", job.name),
    }
}

/// Gives the time by the clock as it is set `now`.
fn parse(line: &str, now: &Clock) -> Option<(Millis, Step, Name)> {
    let [time, word, name, ref rest @ ..] = line.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let then = match rest {
        [boot, at] => Some(Clock { boot: boot.to_string(), booted_at: at.parse().ok()? }),
        _ => None,
    };
    let step = if word == "launched" { Step::Launched } else { Step::Ended };
    Some((now.translate(time.parse().ok()?, then.as_ref()), step, Name::parse(name)?))
}
