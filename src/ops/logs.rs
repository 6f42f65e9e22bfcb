//! `logs`: a job's exact output.

use std::io::{self, Write};
use std::ops::ControlFlow;

use crate::control::resolve::resolve;
use crate::control::{Caller, wait};
use crate::error::{Context, Result};
use crate::job::{Name, Record};
use crate::text::{Excerpt, Limit};

pub struct Request<'a> {
    pub job: &'a str,
    pub last_lines: Option<usize>,
    /// Go on until the job ends.
    pub follow: bool,
}

/// Returns the final record if it followed the job to its end.
pub async fn run(
    caller: &Caller,
    request: Request<'_>,
    mut out: impl Write,
) -> Result<Option<Record>> {
    let store = &caller.store;
    let name = resolve(caller, request.job).await?.name;
    let mut log = store.follow_log(&name)?;
    if let Some(lines) = request.last_lines {
        log.skip_to_last(lines).map_err(store.cannot("read a log"))?;
    }
    let mut copy = async |chunk: &[u8]| {
        let written = if chunk.is_empty() { out.flush() } else { out.write_all(chunk) };
        written.map_or_else(ControlFlow::Break, ControlFlow::Continue)
    };
    let flow = if request.follow {
        wait::follow(store, &name, log, copy).await?.map_continue(Some)
    } else {
        wait::catch_up(store, &mut log, &mut copy).await?.map_continue(|()| None)
    };
    match flow {
        ControlFlow::Continue(record) => Ok(record),
        ControlFlow::Break(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(None),
        ControlFlow::Break(error) => Err(error).cannot("print the log"),
    }
}

/// The end of a job's output as clean text, at a cost that the limit bounds.
pub fn glance(caller: &Caller, job: &Name, limit: Limit) -> Result<Excerpt> {
    caller.store.log(job).map(|log| log.glance(limit))
}
