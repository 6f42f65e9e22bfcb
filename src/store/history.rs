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
use crate::job::{Millis, Name, Record};
use crate::sys::files;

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
        let journal = files::private().append(true).open(self.journal_path());
        let written = journal
            .and_then(|mut journal| io::Write::write_all(&mut journal, line(step, job).as_bytes()));
        files::optional(written).or_log("add to the journal");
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
        let (dir, mut jobs) = (self.unsettled_dir(), Vec::new());
        for name in files::names_in(&dir)
            .map_err(self.cannot("list the jobs"))?
            .iter()
            .filter_map(|name| Name::parse(name))
        {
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
        let walk = |more: &mut dyn FnMut(Millis, Step, Name) -> bool| -> io::Result<bool> {
            let Some(journal) = files::optional(File::open(self.journal_path()))? else {
                return Ok(true);
            };
            let (mut end, mut rest) = (journal.metadata()?.len(), Vec::new());
            while end > 0 {
                let mut chunk = vec![0; end.min(CHUNK) as usize];
                end -= chunk.len() as u64;
                journal.read_exact_at(&mut chunk, end)?;
                chunk.append(&mut rest);
                let start =
                    if end == 0 { 0 } else { memchr::memchr(b'\n', &chunk).unwrap_or(chunk.len()) };
                let text = String::from_utf8_lossy(&chunk[start..]);
                if !text
                    .lines()
                    .rev()
                    .filter_map(parse)
                    .all(|(at, step, name)| more(at, step, name))
                {
                    return Ok(false);
                }
                rest = chunk[..start].to_vec();
            }
            Ok(true)
        };
        walk(&mut more).map_err(self.cannot("read the journal"))
    }

    /// The names of the jobs that `is_recent` takes, given each step's time and how many launches
    /// have been taken so far. They may be more, and some may have been removed.
    pub fn recent(&self, is_recent: impl Fn(Millis, usize) -> bool) -> Result<Vec<Name>> {
        let walk = || {
            let (mut names, mut launches) = (HashSet::new(), 0);
            let has_run_out = self.walk_history(|at, step, name| {
                let is_wanted = is_recent(at, launches);
                launches += usize::from(step == Step::Launched && self.record_path(&name).exists());
                names.extend(is_wanted.then_some(name));
                is_wanted
            });
            has_run_out.map(|has_run_out| (names, has_run_out))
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

    /// Makes both indexes anew. A step that another process notes meanwhile may be missed until the
    /// next time.
    pub fn reindex(&self) -> Result<()> {
        let mut lines = Vec::new();
        for job in self.names()?.iter().filter_map(|name| self.read(name).ok()?) {
            self.note_if_unsettled(&job);
            lines.push((job.started_at, line(Step::Launched, &job)));
            lines.extend(job.completed_at.map(|at| (at, line(Step::Ended, &job))));
        }
        lines.sort();
        if lines.is_empty() {
            files::discard(&self.journal_path());
            return Ok(());
        }
        let text: String = lines.into_iter().map(|(_, line)| line).collect();
        files::replace(&self.journal_path(), text.as_bytes())
            .map_err(self.cannot("write the journal"))
    }
}

fn line(step: Step, job: &Record) -> String {
    match step {
        Step::Launched => format!("{} launched {}\n", job.started_at, job.name),
        Step::Ended => {
            format!("{} ended {}\n", job.completed_at.unwrap_or(job.started_at), job.name)
        }
    }
}

fn parse(line: &str) -> Option<(Millis, Step, Name)> {
    let [at, step, name] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
    Some((
        at.parse().ok()?,
        if step == "launched" { Step::Launched } else { Step::Ended },
        Name::parse(name)?,
    ))
}
