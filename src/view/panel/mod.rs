//! The agent view in pi: a parent's rows and one job's transcript, as a stream of frames.

mod row;
mod transcript;

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, sleep_until};

use self::row::Row;
use self::transcript::{Growth, Transcript};
use super::board::Board;
use super::summary::{self, Summary};
use crate::control::{Caller, ports};
use crate::error::Result;
use crate::job::{Name, Record};
use crate::store::Store;
use crate::sys;

/// The least time between two frames, however fast jobs print.
const PACE: Duration = Duration::from_millis(100);

/// The least time between two looks at the board. It is shorter, so that a job which ends at once
/// is seen before its notice is acknowledged.
const GLANCE: Duration = Duration::from_millis(10);

/// How long a new job has to open its ports.
const FIRST_LOOK: Duration = Duration::from_secs(1);

/// What the host asks for while the stream runs.
#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Order {
    /// The job whose transcript it shows from now on.
    open: Option<Name>,
    /// Comes back with that transcript, since frames of an earlier one may still be on their way.
    view: u64,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Frame<'a> {
    rows: &'a [Row],
    transcript: Option<Growth>,
}

/// Goes on until the host stops giving orders. With the panel off, it returns at once.
pub async fn run(
    caller: &Caller,
    mut orders: UnboundedReceiver<Order>,
    show: impl Fn(Frame),
) -> Result<()> {
    caller.require_parent()?;
    // Broken settings refuse a launch, but jobs can still be seen.
    if caller.settings(&caller.dir).is_ok_and(|settings| !settings.panel) {
        return Ok(());
    }
    let mut panel = Panel::new(&caller.store, Board::open(caller).await?);
    let mut due = Some(Instant::now());
    let mut earliest = Instant::now();
    loop {
        tokio::select! {
            biased;
            order = orders.recv() => {
                let Some(order) = order else { return Ok(()) };
                panel.open(order).await?;
                due = Some(Instant::now());
            }
            () = sleep_until(due.unwrap_or(earliest)), if due.is_some() => {
                let lasts = panel.draw(&show)?;
                earliest = Instant::now() + PACE;
                due = lasts.map(|lasts| earliest.max(Instant::now() + lasts));
            }
            () = sleep_until(panel.ports.due), if panel.board.jobs.values().any(Record::is_live) => {
                panel.look_up_ports().await;
                due = Some(earliest);
            }
            () = panel.board.stirred() => {
                if panel.refresh().await? {
                    due = Some(earliest);
                }
                sleep(GLANCE).await;
            }
        }
    }
}

struct Panel<'a> {
    store: &'a Store,
    board: Board,
    /// The last line of each command's log, which is read once for each change.
    last_lines: HashMap<Name, String>,
    ports: Ports,
    shown: Vec<Row>,
    transcript: Option<Transcript>,
}

/// No event signals that a process has begun to listen, so the panel polls, less often as its jobs
/// get older.
struct Ports {
    of: HashMap<Name, Vec<u16>>,
    due: Instant,
}

impl<'a> Panel<'a> {
    async fn look_up_ports(&mut self) {
        let jobs = &mut self.board.jobs;
        ports::look_up(self.store, jobs.values_mut()).await;
        self.ports.of =
            jobs.values().map(|job| (job.name.clone(), job.progress.ports.clone())).collect();
        let youngest =
            jobs.values().filter(|job| job.is_live()).map(|job| job.elapsed(sys::now())).min();
        self.ports.due = Instant::now()
            + (youngest.unwrap_or_default() / 2).clamp(FIRST_LOOK, Duration::from_secs(60));
    }

    fn new(store: &'a Store, board: Board) -> Self {
        Self {
            store,
            board,
            last_lines: HashMap::new(),
            ports: Ports { of: HashMap::new(), due: Instant::now() },
            shown: Vec::new(),
            transcript: None,
        }
    }

    async fn open(&mut self, Order { open, view }: Order) -> Result<()> {
        // Its row may have left in the same moment.
        self.board.reread(open.iter().cloned().collect()).await;
        let record = open.and_then(|name| self.board.jobs.get(&name));
        self.transcript = record.map(|job| Transcript::open(self.store, job, view)).transpose()?;
        Ok(())
    }

    /// Returns whether any job has changed.
    async fn refresh(&mut self) -> Result<bool> {
        let changed = self.board.refresh().await?;
        self.last_lines.retain(|name, _| !changed.contains(name));
        for job in self.board.jobs.values_mut().filter(|job| job.is_live()) {
            match self.ports.of.get(&job.name) {
                Some(ports) => job.progress.ports.clone_from(ports),
                None => self.ports.due = self.ports.due.min(Instant::now() + FIRST_LOOK),
            }
        }
        Ok(!changed.is_empty())
    }

    /// Shows a frame if anything is new. Returns how long that frame stays valid if no job changes.
    fn draw(&mut self, show: impl Fn(Frame)) -> Result<Option<Duration>> {
        let now = sys::now();
        let jobs = &mut self.board.jobs;
        let open = self.transcript.as_ref().map(|transcript| &transcript.job);
        jobs.retain(|name, job| Some(name) == open || row::lasts(job, now).is_some());
        self.last_lines.retain(|name, _| jobs.contains_key(name));

        let jobs = &*jobs;
        let mut row_of = |job: &Record| {
            let read = || summary::last_line(self.store, job);
            let last_line = || self.last_lines.entry(job.name.clone()).or_insert_with(read).clone();
            Row::new(job, Summary::new(job, jobs, last_line).for_panel(), now)
        };
        let rows: Vec<_> = row::listed(jobs, now).into_iter().map(&mut row_of).collect();
        let transcript = match &mut self.transcript {
            Some(transcript) => transcript.grow(self.store, row_of(&jobs[&transcript.job]))?,
            None => None,
        };
        // A transcript that has grown may have more to read.
        let soon = transcript.as_ref().map(|_| Duration::ZERO);
        if transcript.is_some() || rows != self.shown {
            show(Frame { rows: &rows, transcript });
            self.shown = rows;
        }
        Ok(jobs.values().filter_map(|job| row::lasts(job, now)).chain(soon).min())
    }
}
