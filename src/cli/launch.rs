//! The verbs that start a job.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use serde_json::{Map, Value};
use tokio::signal::unix::{SignalKind, signal};

use super::args::{Bash, Loop, Reporting, Task};
use super::parse::QUOTE_SCRIPT;
use super::print;
use crate::control::launch::Launched;
use crate::control::plan::options::{self, MAX_WORK_BYTES};
use crate::control::plan::{Draft, agents, member, request};
use crate::control::pools::deadlock::{self, Stage};
use crate::control::resolve::resolve_all;
use crate::control::{Caller, wait};
use crate::error::{Context, Error, Result};
use crate::job::{Name, Record, Status, StoredPlan, report};
use crate::ops;
use crate::ops::restart::Restarted;
use crate::sys::{self, files};
use crate::text::keys;

pub async fn bash(caller: Caller, args: Bash) -> Result<ExitCode> {
    let Bash { script, mut request, .. } = args;
    match &script[..] {
        [] => {}
        [script] if request.argv.is_empty() => request.command = text_or_stdin(script)?,
        _ => return Err(Error::refused("the script must be one argument").hint(QUOTE_SCRIPT)),
    }
    announce(ops::bash::run(&caller.with_parent(args.parent.id), request).await?, args.reporting)
}

pub async fn task(caller: Caller, args: Task) -> Result<ExitCode> {
    let Task { prompt, mut request, .. } = args;
    let caller = caller.with_parent(args.parent.id);
    match &prompt[..] {
        [] => {}
        [prompt] => request.prompt = text_or_stdin(prompt)?,
        _ => {
            return Err(Error::refused("the prompt must be one argument")
                .hint("quote it, as in bg_task 'fix the build'"));
        }
    }
    if let Some(file) = &args.batch {
        read_batch(&caller, file, &mut request)?;
    }
    if args.dry_run {
        let Draft { plan, workspace, warnings, .. } = ops::task::plan(&caller, request).await?;
        warnings.iter().for_each(|warning| print::warning(warning));
        return print::json(&StoredPlan::new(&plan, &workspace)).map(|()| ExitCode::SUCCESS);
    }
    announce(ops::task::run(&caller, request).await?, args.reporting)
}

/// A batch, or only its list of tasks.
fn read_batch(caller: &Caller, file: &Path, request: &mut request::Task) -> Result<()> {
    const KEYS: [&str; 4] = ["tasks", "chain", "synthesis", "allow_shared_writes"];
    let (file, text) = match file.to_str() {
        Some("-") => (Path::new("stdin"), text_or_stdin("-")?),
        _ => (file, files::read_text(file)?),
    };
    let fields = match files::parse_json(file, &text)? {
        Value::Object(fields) => keys::respell(fields, &KEYS)?,
        tasks => Map::from_iter([("tasks".into(), tasks)]),
    };
    if let Some(key) = fields.keys().find(|key| !KEYS.contains(&key.as_str())) {
        return Err(Error::refused(format!("{}: a batch has no key {key:?}", file.display()))
            .hint(format!("it has {}; give the rest in each task, or as flags", KEYS.join(", "))));
    }
    if let Ok(file) = file.canonicalize() {
        let dir = request.launch.directory(caller)?;
        member::check_trust(caller, &file, &dir, &fields)
            .map_err(|error| error.at(file.display()))?;
    }
    let read: request::Task =
        request::of_member(fields).map_err(|error| error.at(file.display()))?;
    if read.batch.tasks.is_empty() {
        return Err(agents::wrong_size(caller.settings(&caller.dir)?.max_batch));
    }
    request.batch = read.batch;
    request.allow_shared_writes |= read.allow_shared_writes;
    Ok(())
}

pub async fn check_loop(caller: Caller, args: Loop) -> Result<ExitCode> {
    if let Some(helper) = args.helper {
        return super::git_work::help_loop(&caller, helper).await;
    }
    let caller = caller.with_parent(args.parent.id);
    announce(ops::check_loop::run(&caller, args.request).await?, args.reporting)
}

fn text_or_stdin(argument: &str) -> Result<String> {
    if argument != "-" {
        return Ok(argument.to_owned());
    }
    let mut bytes = Vec::new();
    io::stdin().take(MAX_WORK_BYTES as u64 + 1).read_to_end(&mut bytes).cannot("read stdin")?;
    if bytes.len() > MAX_WORK_BYTES {
        return Err(options::too_long());
    }
    str::from_utf8(&bytes).map(files::as_typed).map_err(|cause| {
        Error::refused("stdin is not text").because(cause).hint("save it as UTF-8")
    })
}

pub fn announce(launched: Launched, how: Reporting) -> Result<ExitCode> {
    let Launched { record, warnings, .. } = launched;
    warnings.iter().for_each(|warning| print::warning(warning));
    if how.wait {
        // Wait in a new program, since a `pgrep -f` in the job would find the script among our
        // arguments.
        let mut waiter = Command::new(sys::own_binary()?);
        waiter.arg(STAY_VERB).args(how.json.then_some("--json")).env(AWAITED, record.name.as_str());
        return Err(waiter.exec()).cannot("wait for the job");
    }
    if how.json { print::json(&record) } else { print::line(record.name.as_str()) }?;
    if let Some(tree) = &record.workspace.worktree {
        print::hint(&format!("it works in {}", tree.path.display()));
    }
    if let Some(stops) = record.plan.kind.stops() {
        print::note(&stops);
    }
    Ok(ExitCode::SUCCESS)
}

/// The hidden verb that `--wait` ends in, and the variable that names its job.
pub const STAY_VERB: &str = "__stay";
const AWAITED: &str = "PI_BG_AWAITED";

pub async fn stay(json: bool) -> Result<ExitCode> {
    let caller = &Caller::from_env()?;
    let name = &sys::env(AWAITED)
        .and_then(|name| Name::parse(&name))
        .ok_or(Error::refused("no job is named"))?;
    let mut interrupt = signal(SignalKind::interrupt()).cannot("catch Ctrl-C")?;
    let ended = async {
        if !json {
            let request = ops::logs::Request {
                job: name.as_str(),
                last_lines: None,
                follow: true,
                plain: false,
                item: None,
            };
            if let Some(record) = ops::logs::run(caller, request, io::stdout()).await? {
                return Ok(record);
            }
        }
        wait::ended(&caller.store, name).await
    };
    let record: Record = tokio::select! {
        biased;
        record = ended => record?,
        refusal = deadlock::of_wait(caller, std::slice::from_ref(name), Stage::End, false) => return Err(refusal),
        _ = interrupt.recv() => {
            print::hint(&format!("{name} goes on; `bg_kill {name}` stops it"));
            return Ok(ExitCode::from(130));
        }
    };
    if json {
        print::json(&record)?;
    } else if record.status != Status::Done || !report::remarks(&record).is_empty() {
        print::note(&report::summary(&record, sys::now()));
    }
    if !json
        && record.plan.kind.agent().is_none()
        && let Some(verdict) = report::result(&record)
    {
        print::line(&verdict.text)?;
    }
    Ok(ExitCode::from(exit_code(&record)))
}

fn exit_code(record: &Record) -> u8 {
    match record.status {
        Status::Timeout => 124,
        _ => record.exit_code.and_then(|code| code.try_into().ok()).unwrap_or(125),
    }
}

pub async fn restart(
    caller: &Caller,
    jobs: &[String],
    changes: &ops::restart::Changes,
    how: Reporting,
) -> Result<ExitCode> {
    let names = resolve_all(caller, jobs).await?;
    if names.len() > 1 && (how.wait || changes.command.is_some()) {
        return Err(
            Error::refused("--wait and --command are for one job").hint("restart them one by one")
        );
    }
    let report = |restarted| match restarted {
        Restarted::As(launched) => announce(*launched, how).map(drop),
        Restarted::AllDone(group) => {
            print::note(&Restarted::all_done(&group));
            Ok(())
        }
    };
    ops::restart::run(caller, &names, changes, report).await?;
    Ok(ExitCode::SUCCESS)
}
