//! The pi extension. Its TypeScript is embedded here and placed by `install`; it calls back into
//! this binary for everything but pi's own events.

pub mod doctor;
pub mod install;
pub mod keeper;
mod orders;
pub mod pooled;
mod wire;

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Deserializer, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::watch;

use self::wire::{Manifest, Request};
use crate::control::{Caller, gate};
use crate::error::{Context, Error, Result};
use crate::job::Usage;
use crate::job::usage::{dollars, tokens};
use crate::permissions::host::Source;
use crate::settings::Switched;
use crate::sys;
use crate::text::count;
use crate::{ops, tools, view};

/// The hidden verb: a `Request` on stdin; on stdout, lines of `{"progress"}` and `{"ask"}`, then
/// `{"reply"}`.
pub const VERB: &str = "__extension";

pub async fn serve() -> Result<()> {
    let request = Request::deserialize(&mut Deserializer::from_reader(io::stdin().lock()))
        .cannot("read the request")?;
    let caller = Caller::from_env()?;
    sys::diagnostics::start(caller.store.diagnostics_path());
    match request {
        Request::Load { dir } => {
            install::refresh(&dir)?;
            emit("reply", manifest(&caller, &dir));
        }
        Request::Describe { dir } => emit("reply", manifest(&caller, &dir)),
        Request::Tool { stamp: theirs, .. } if theirs != stamp() => {
            let stale = Error::refused("pi-bg was upgraded after pi loaded its extension")
                .hint("ask the person to type /reload; jobs go on, and their results still arrive");
            emit("reply", tools::Reply::from(stale));
        }
        Request::Tool { name, args, gated, .. } => {
            let freed = watch::Sender::new(false);
            let gate = orders::follow(orders(), freed.clone(), |command| emit("ask", command));
            let call = tools::Invocation {
                caller: &caller,
                freed,
                is_pushed: true,
                is_impatient: false,
                is_persons: !gated,
                progress: &|update| emit("progress", update),
            };
            let work = async {
                let work = tools::call(&name, args, &call);
                if gated { gate::behind(gate, work).await } else { work.await }
            };
            tokio::select! {
                biased;
                reply = work => emit("reply", reply),
                () = sys::reader_gone() => {}
            }
        }
        Request::Judge { rules, command } => {
            let source: Source = serde_json::from_str(&rules).cannot("read the host's rules")?;
            let policy = source.read(&caller.agent_dir)?;
            match policy.judge(&command, std::slice::from_ref(&command))? {
                (_, Some(objection)) => return Err(objection.refusal()),
                (changed, None) => emit("reply", changed),
            }
        }
        Request::Move(request) => {
            let moved = ops::move_call::run(&caller, request).await?;
            emit("reply", moved.map(|job| tools::moved(&job)));
        }
        Request::Interrupted => {
            emit("reply", crate::control::interrupted::all(&caller.store).await?.len())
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

fn manifest(caller: &Caller, dir: &Path) -> Manifest {
    let settings = caller.settings(&caller.dir).unwrap_or_default();
    let mut tools = tools::definitions(true);
    if !caller.lineage().may_start_agents(settings.max_depth) {
        tools.retain(|tool| !tools::START_AGENTS.contains(&tool.name));
    }
    let problem = sys::tmux::missing();
    let move_after = match settings.background_after {
        _ if problem.is_some() => None,
        Some(Switched::Off) => None,
        Some(Switched::After(time)) => Some(time),
        None => Some(Duration::from_secs(60)),
    };
    Manifest {
        stamp: stamp(),
        tools,
        skill: dir.join(install::SKILL),
        matches_pools: settings.pools.values().any(|pool| pool.pattern.is_some()),
        sets_move: settings.background_after.is_some(),
        move_after_ms: move_after.map(|time| time.as_millis() as u64),
        undo: ops::undo::setup(),
        problem: problem
            .map(|error| format!("{error}; {}", error.hint.as_deref().unwrap_or_default())),
    }
}

/// What follows the request, until pi closes our stdin or has gone.
fn orders<T: DeserializeOwned + Send + 'static>() -> UnboundedReceiver<T> {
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

/// Changes whenever a loaded extension could differ from the embedded one. It is made at the build,
/// since every start of pi and every call of a tool needs it.
fn stamp() -> String {
    env!("PI_BG_SOURCE_DIGEST").into()
}
