//! The pi extension. Its TypeScript is embedded here and placed by `install`; it calls back into
//! this binary for everything but pi's own events.

pub mod doctor;
pub mod install;

use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Deserializer, Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::control::Caller;
use crate::error::{Context, Error, Result};
use crate::job::Usage;
use crate::job::text::count;
use crate::job::usage::{dollars, tokens};
use crate::sys::files;
use crate::{ops, sys, tools};

/// The hidden verb: a `Request` on stdin; on stdout, lines of `{"progress"}`, then `{"reply"}`.
pub const VERB: &str = "__extension";

const SOURCES: &[(&str, &str)] = &[
    ("binary.ts", include_str!("binary.ts")),
    ("btw.ts", include_str!("btw.ts")),
    ("commands.ts", include_str!("commands.ts")),
    ("delivery.ts", include_str!("delivery.ts")),
    ("guidance.ts", include_str!("guidance.ts")),
    ("main.ts", include_str!("main.ts")),
    ("pager.ts", include_str!("pager.ts")),
    ("panel.ts", include_str!("panel.ts")),
    ("parent.ts", include_str!("parent.ts")),
    ("render.ts", include_str!("render.ts")),
    ("rows.ts", include_str!("rows.ts")),
    ("tools.ts", include_str!("tools.ts")),
    ("transcript.ts", include_str!("transcript.ts")),
    ("undo.ts", include_str!("undo.ts")),
    ("usage.ts", include_str!("usage.ts")),
    // Last, because it is what makes pi load the others.
    ("index.ts", include_str!("index.ts")),
];

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Request {
    /// Sent by every loader ever installed, so it must not change.
    Load {
        dir: PathBuf,
    },
    Tool {
        stamp: String,
        name: String,
        args: Value,
    },
    Hold,
    /// With lead mode as the session has set it, if it has.
    Guidance {
        leads: Option<bool>,
    },
    Undo(ops::undo::Request),
    Btw(ops::btw::Request),
    /// Its orders follow it on stdin.
    Panel,
    /// With what the session's own model has used.
    Cost {
        own: Usage,
    },
}

pub async fn serve() -> Result<()> {
    let request = Request::deserialize(&mut Deserializer::from_reader(io::stdin().lock()))
        .cannot("read the request")?;
    let caller = Caller::from_env()?;
    match request {
        Request::Load { dir } => {
            install::refresh(&dir)?;
            let undo = ops::undo::setup();
            emit(
                "reply",
                json!({ "stamp": stamp(), "tools": tools::definitions(true), "undo": undo }),
            );
        }
        Request::Tool { stamp: theirs, .. } if theirs != stamp() => {
            let stale = Error::refused("pi-bg was upgraded after pi loaded its extension")
                .hint("ask the person to type /reload; jobs go on, and their results still arrive");
            emit("reply", tools::Reply::from(stale));
        }
        Request::Tool { name, args, .. } => {
            let call = tools::Call {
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
            ops::panel::run(&caller, orders(), |frame| emit("progress", frame)).await?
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
fn orders() -> UnboundedReceiver<ops::panel::Order> {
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
    writeln!(io::stdout(), "{}", json!({ kind: value })).ok();
}

/// Changes whenever a loaded extension would differ from the embedded one.
fn stamp() -> String {
    files::key(&json!([SOURCES, tools::definitions(true)]).to_string())
}
