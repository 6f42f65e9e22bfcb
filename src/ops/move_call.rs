//! Letting a call of pi's own `bash` tool go on as a job.

use std::path::PathBuf;

use serde::Deserialize;

use crate::control::Caller;
use crate::control::call::{self, Call, CallState};
use crate::control::launch::launch;
use crate::control::plan::{Draft, Options};
use crate::error::{Context, Result};
use crate::job::{Alerts, Bash, Io, Kind, Millis, Plan, Record};
use crate::text::duration;

/// Nobody chose to run this command in the background, so someone should be told if it hangs.
const ALERTS: Alerts =
    Alerts { notify_on: None, repeat: false, quiet_after_ms: Some(600_000), prompt_after_ms: None };

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "MoveRequest"))]
pub struct Request {
    socket: PathBuf,
    command: String,
    /// How pi runs it, where its settings make that more than `bash -c`. A restart does the same.
    argv: Vec<String>,
    began_at: Millis,
    /// The call's own, in seconds from its beginning.
    timeout: Option<f64>,
}

/// Returns `None` if the call has ended meanwhile. After an error, the call continues as before.
pub async fn run(caller: &Caller, request: Request) -> Result<Option<Record>> {
    let Request { socket, command, argv, began_at, timeout } = request;
    let Ok(mut hold) = call::ask(&socket, call::Request::Hold).await else { return Ok(None) };
    let (Some(keeper), Ok(state)) = (hold.peer_pid(), hold.receive::<CallState>().await) else {
        return Ok(None);
    };

    let options = Options {
        timeout: timeout.map(duration::from_seconds).transpose()?.map(Into::into),
        ..Options::default()
    };
    let bash = Bash { command, argv, io: Io::Pipe, alerts: ALERTS, ..Bash::default() };
    let needs = state.needs.clone();
    let plan = Plan { needs, ..options.complete(caller, Kind::Bash(bash)).await? };
    let call = Some(Call { socket, keeper: keeper.unsigned_abs(), began_at, state });
    let draft = Draft { call, ..plan.into() };
    // Tether the job, so that it cannot exist unless the call has moved.
    let launched = launch(&Caller { tethers: true, ..caller.clone() }, draft).await?;
    hold.receive::<()>().await.cannot("hand the call over")?;
    launched.tether.release().await;
    Ok(Some(launched.record))
}
