//! `logs`: a job's exact output.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::time::Duration;

use crate::control::resolve::resolve;
use crate::control::wait::Subscription;
use crate::control::{Caller, wait};
use crate::error::{Context, Result};
use crate::job::{Name, Record, Status};
use crate::store::log::LogReader;
use crate::text::{Excerpt, Limit, Lines};

pub struct Request<'a> {
    pub job: &'a str,
    pub last_lines: Option<usize>,
    /// Go on until the job ends.
    pub follow: bool,
    /// Clean lines in place of the exact bytes.
    pub plain: bool,
    /// The log of this member of a group, by its name or number.
    pub item: Option<&'a str>,
}

/// Returns the final record if it followed the job to its end.
pub async fn run(
    caller: &Caller,
    mut request: Request<'_>,
    mut out: impl Write,
) -> Result<Option<Record>> {
    let store = &caller.store;
    let Record { name, plan, .. } = resolve(caller, request.job).await?;
    let item = async |given| super::items::one(caller, name.as_str(), given).await;
    // An item's own log is on its machine, but the job's has all of its lines.
    let remote_item = if plan.is_mirrored() { request.item.take() } else { None };
    let label = match remote_item {
        Some(given) => Some(format!("[{}] ", item(given).await?.label())),
        None => None,
    };
    let mut log = match request.item {
        None => store.follow_log(&name)?,
        Some(given) => {
            let mut changes = Subscription::new(store, &name, true).await;
            while request.follow && item(given).await?.status == Status::Queued {
                next_change(&mut changes).await?;
            }
            LogReader::open(store.log_of_member(&name, &item(given).await?))
                .map_err(store.cannot("read a log"))?
        }
    };
    let mut plain = (request.plain || label.is_some()).then(Lines::default);
    if let Some(lines) = request.last_lines {
        log.skip_to_last(lines).map_err(store.cannot("read a log"))?;
    }
    let mut copy = async |chunk: &[u8]| {
        let written = match &mut plain {
            _ if chunk.is_empty() => out.flush(),
            Some(lines) => out.write_all(
                lines
                    .push(chunk)
                    .iter()
                    .filter_map(|line| line.strip_prefix(label.as_deref().unwrap_or_default()))
                    .flat_map(|line| [line, "\n"])
                    .collect::<String>()
                    .as_bytes(),
            ),
            None => out.write_all(chunk),
        };
        written.map_or_else(ControlFlow::Break, ControlFlow::Continue)
    };
    let flow = if request.follow
        && let Some(given) = request.item
    {
        let mut changes = Subscription::new(store, &name, true).await;
        loop {
            let is_over = !item(given).await?.status.is_live();
            match wait::catch_up(store, &mut log, &mut copy).await? {
                ControlFlow::Continue(()) if !is_over => next_change(&mut changes).await?,
                flow => break flow.map_continue(|()| None),
            }
        }
    } else if request.follow {
        wait::follow(store, &name, log, copy).await?.map_continue(Some)
    } else {
        wait::catch_up(store, &mut log, &mut copy).await?.map_continue(|()| None)
    };
    if let Some(line) = plain.and_then(|lines| lines.unfinished()) {
        _ = writeln!(out, "{line}");
    }
    match flow {
        ControlFlow::Continue(record) => Ok(record),
        ControlFlow::Break(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(None),
        ControlFlow::Break(error) => Err(error).cannot("print the log"),
    }
}

/// Waits for a change, but not too often, since each look at an item reads the whole list.
async fn next_change(changes: &mut Subscription<'_>) -> Result<()> {
    tokio::time::sleep(Duration::from_millis(100)).await;
    changes.next().await.map(drop)
}

/// The end of a job's output as clean text, at a cost that the limit bounds.
pub fn glance(caller: &Caller, job: &Name, limit: Limit) -> Result<Excerpt> {
    caller.store.log(job).map(|log| log.glance(limit))
}
