//! The verbs that start a job.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use tokio::signal::unix::{SignalKind, signal};

use super::args::Each;
use super::args::{Bash, Launch, Loop, Reporting, Task};
use super::parse::QUOTE_SCRIPT;
use super::print;
use crate::control::launch::Launched;
use crate::control::plan::each::List;
use crate::control::plan::options::{self, MAX_WORK_BYTES};
use crate::control::plan::{Away, Draft, Options};
use crate::control::pools::deadlock::{self, Stage};
use crate::control::resolve::resolve_all;
use crate::control::{Caller, wait};
use crate::error::{Context, Error, Result};
use crate::job::agent::Fork;
use crate::job::each;
use crate::job::worktree::Start;
use crate::job::{Io, Name, Record, Status, StoredPlan, report};
use crate::ops;
use crate::ops::bash::Work;
use crate::ops::task::Batch;
use crate::sys::{self, files, tmux};
use crate::text::duration;
use std::fs::File;

pub async fn bash(caller: Caller, args: Bash) -> Result<ExitCode> {
    let (caller, launch, reporting) = args.launch.split(caller)?;
    let work = match (args.script.as_slice(), args.argv) {
        ([], argv) => Work::Program(argv),
        ([script], argv) if argv.is_empty() => Work::Script(text_or_stdin(script)?),
        _ => {
            return Err(Error::refused("the script must be one argument").hint(QUOTE_SCRIPT));
        }
    };
    let io = match (args.interactive, args.no_tty) {
        (true, _) => Io::Interactive,
        (_, true) => Io::Pipe,
        _ => Io::Terminal,
    };
    let quiet_after = args.quiet_after.as_deref().map(duration::parse).transpose()?;
    let request = ops::bash::Request {
        launch,
        work,
        io,
        notify_on: args.notify_on,
        repeat: args.repeat,
        retries: args.retries,
        list: read_list(args.each)?,
        quiet_after,
    };
    announce(ops::bash::run(&caller, request).await?, reporting)
}

pub async fn task(caller: Caller, args: Task) -> Result<ExitCode> {
    let (caller, launch, reporting) = args.launch.split(caller)?;
    let prompt = match args.prompt.as_slice() {
        [] => String::new(),
        [prompt] => text_or_stdin(prompt)?,
        _ => {
            return Err(Error::refused("the prompt must be one argument")
                .hint("quote it, as in bg_task 'fix the build'"));
        }
    };
    let profile = args.options.read(&files::Folder(caller.dir.clone()))?;
    let fork = args.fork.map(|session| Fork { session, turns: args.fork_turns });
    let request = ops::task::Request {
        launch,
        prompt,
        profile,
        fork,
        resume: args.resume,
        no_worktree: false,
    };
    let batch = args.batch.as_deref().map(read_batch).transpose()?;
    let list = read_list(args.each)?;
    if args.dry_run {
        let Draft { plan, workspace, warnings, .. } =
            ops::task::plan(&caller, request, batch, list).await?;
        warnings.iter().for_each(|warning| print::warning(warning));
        return print::json(&StoredPlan::new(&plan, &workspace)).map(|()| ExitCode::SUCCESS);
    }
    announce(ops::task::run(&caller, request, batch, list).await?, reporting)
}

fn read_list(Each { each, jobs }: Each) -> Result<Option<List>> {
    const MAX_BYTES: u64 = 32 << 20;
    let Some(file) = each else { return Ok(None) };
    let mut text = String::new();
    let read = match file != Path::new("-") {
        true => {
            File::open(&file).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text))
        }
        false => io::stdin().take(MAX_BYTES + 1).read_to_string(&mut text),
    };
    let refuse = |cause| {
        Error::refused(format!("cannot read the list {}", file.display()))
            .because(cause)
            .hint("give a file of UTF-8 text, of at most 32 MiB")
    };
    if read.map_err(refuse)? as u64 > MAX_BYTES {
        return Err(refuse(io::Error::other("it is too long")));
    }
    Ok(Some(List { items: each::items(files::as_typed(&text).lines())?, parallel: jobs }))
}

/// A batch, or only its list of tasks.
fn read_batch(file: &Path) -> Result<Batch> {
    const KEYS: [&str; 4] = ["tasks", "chain", "synthesis", "allow_shared_writes"];
    let (file, text) = match file.to_str() {
        Some("-") => (Path::new("stdin"), text_or_stdin("-")?),
        _ => (file, files::read_text(file)?),
    };
    let json: serde_json::Value = files::parse_json(file, &text)?;
    match json.as_object().map(|fields| fields.keys().find(|key| !KEYS.contains(&key.as_str()))) {
        None => files::parse_json(file, &text).map(|tasks| Batch { tasks, ..Batch::default() }),
        Some(None) => files::parse_json(file, &text),
        Some(Some(key)) => {
            Err(Error::refused(format!("{}: a batch has no key {key:?}", file.display())).hint(
                format!("it has {}; give the rest in each task, or as flags", KEYS.join(", ")),
            ))
        }
    }
}

pub async fn check_loop(caller: Caller, args: Loop) -> Result<ExitCode> {
    if let Some(helper) = args.helper {
        return super::git_work::help_loop(&caller, helper).await;
    }
    let (caller, launch, reporting) = args.launch.split(caller)?;
    let request = ops::check_loop::Request {
        launch,
        manifest: args.manifest,
        graph: args.graph,
        in_place: args.in_place,
        events: args.events,
        allow_git: args.allow_git,
        task: args.task,
        checks: args.check,
        models: args.model,
        backends: args.backend,
        max_iterations: args.max_iterations,
        max_cost: args.max_cost,
        attempts: args.attempts,
        pick: args.pick,
    };
    announce(ops::check_loop::run(&caller, request).await?, reporting)
}

impl Launch {
    fn split(self, caller: Caller) -> Result<(Caller, Options, Reporting)> {
        let options = Options {
            name: self.name,
            cwd: self.cwd,
            timeout: self.timeout.as_deref().map(duration::parse).transpose()?,
            after: self.after,
            after_any: self.after_any,
            after_match: self.after_match,
            needs: self.needs,
            away: Away { on: self.on, env: self.env, fetch: self.fetch, sbatch: self.sbatch },
            keep_background: self.keep_background,
            worktree: Start::chosen(self.worktree, self.include_wip, self.base),
        };
        Ok((caller.with_parent(self.parent.id), options, self.reporting))
    }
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
        // As a new program, since the job's own `pgrep -f` would find the script among our arguments.
        let mut waiter = Command::new(sys::own_binary()?);
        waiter.arg(STAY_VERB).args(how.json.then_some("--json")).env(AWAITED, record.name.as_str());
        return Err(waiter.exec()).cannot("wait for the job");
    }
    if how.json { print::json(&record) } else { print::line(record.name.as_str()) }?;
    let (name, socket) = (&record.name, record.socket.as_deref().unwrap_or_default());
    record
        .workspace
        .worktree
        .as_ref()
        .inspect(|tree| print::hint(&format!("it works in {}", tree.path.display())));
    print::hint(&format!("`bg_wait {name}` waits for it; `pi-bg logs -f {name}` follows it"));
    print::hint(&format!("to attach: {}", tmux::attach_line(socket, name)));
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
    if !json && record.plan.kind.agent().is_none() {
        report::result(&record).iter().try_for_each(|verdict| print::line(&verdict.text))?;
    }
    Ok(ExitCode::from(exit_code(&record)))
}

fn exit_code(record: &Record) -> u8 {
    match record.status {
        Status::Timeout => 124,
        _ => record.exit_code.and_then(|code| code.try_into().ok()).unwrap_or(125),
    }
}

/// In their order, so that a job can come after one that has just been restarted.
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
    for name in names {
        announce(ops::restart::run(caller, name.as_str(), changes).await?, how)?;
    }
    Ok(ExitCode::SUCCESS)
}
