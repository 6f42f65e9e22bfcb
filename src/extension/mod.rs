//! The pi extension. Its TypeScript is embedded here and placed by `install`; it calls back into
//! this binary for everything but pi's own events.

pub mod doctor;
pub mod install;
mod sources;
mod wire;

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::{Deserializer, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use self::sources::SOURCES;
use self::wire::{Manifest, Request};
use crate::control::Caller;
use crate::error::{Context, Error, Result};
use crate::job::Usage;
use crate::job::usage::{dollars, tokens};
use crate::sys::{self, files};
use crate::text::count;
use crate::{ops, tools, view};

/// The hidden verb: a `Request` on stdin; on stdout, lines of `{"progress"}`, then `{"reply"}`.
pub const VERB: &str = "__extension";

pub async fn serve() -> Result<()> {
    let request = Request::deserialize(&mut Deserializer::from_reader(io::stdin().lock()))
        .cannot("read the request")?;
    let caller = Caller::from_env()?;
    sys::diagnostics::start(caller.store.diagnostics_path());
    match request {
        Request::Load { dir } => {
            install::refresh(&dir)?;
            let undo = ops::undo::setup();
            emit("reply", Manifest { stamp: stamp(), tools: tools::definitions(true), undo });
        }
        Request::Tool { stamp: theirs, .. } if theirs != stamp() => {
            let stale = Error::refused("pi-bg was upgraded after pi loaded its extension")
                .hint("ask the person to type /reload; jobs go on, and their results still arrive");
            emit("reply", tools::Reply::from(stale));
        }
        Request::Tool { name, args, .. } => {
            let call = tools::Invocation {
                caller: &caller,
                is_pushed: true,
                progress: &|update| emit("progress", update),
            };
            tokio::select! {
                biased;
                reply = tools::call(&name, args, &call) => emit("reply", reply),
                () = sys::reader_gone() => {}
            }
        }
        Request::Guidance { leads } => emit("reply", ops::agents::guidance(&caller, leads)),
        Request::Cost { own } => emit("reply", cost(own, ops::cost::run(&caller).await?.total)),
        Request::Undo(request) => emit("reply", ops::undo::run(&caller, request)?),
        Request::Btw(request) => emit("reply", ops::btw::run(&caller, request).await?),
        Request::Panel => {
            view::panel::run(&caller, orders(), |frame| emit("progress", frame)).await?
        }
        Request::Hold => tokio::select! {
            biased;
            reply = ops::hold::run(&caller, |jobs| emit("progress", jobs)) => emit("reply", reply?),
            () = sys::reader_gone() => {}
        },
    }
    Ok(())
}

/// What follows the request, until pi closes our stdin or has gone.
fn orders() -> UnboundedReceiver<view::panel::Order> {
    let (sender, orders) = unbounded_channel();
    std::thread::spawn(move || {
        let read = Deserializer::from_reader(io::stdin().lock()).into_iter();
        read.map_while(Result::ok).try_for_each(|order| sender.send(order))
    });
    orders
}

fn cost(own: Usage, workers: ops::cost::Sum) -> String {
    let total = own + workers.usage;
    let jobs = format!(" in {}", count(workers.jobs, "job"));
    let rows = [("Parent", own, ""), ("Workers", workers.usage, &jobs), ("Total", total, "")];
    let line = |(who, usage, more): (&str, Usage, &str)| {
        format!("{who:8}{:>9}  {} tokens{more}", dollars(usage.cost), tokens(usage.tokens()))
    };
    rows.map(line).join("\n")
}

/// If pi has gone, there is nobody left to tell.
fn emit(kind: &str, value: impl Serialize) {
    _ = writeln!(io::stdout(), "{}", json!({ kind: value }));
}

/// Changes whenever a loaded extension would differ from the embedded one.
fn stamp() -> String {
    files::key(&json!([SOURCES, tools::definitions(true)]).to_string())
}
