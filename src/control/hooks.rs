//! Runs the person's hooks `on_finish` and `on_attention`, and decides when `on_attention` is due.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::job::attention::{Attention, Audience, Reason};
use crate::job::{Name, Record};
use crate::store::Store;
use crate::sys::{self, files, platform, process, shell, terminal};

/// It gets the final record on stdin.
pub fn on_finish(store: &Store, job: &Name, script: &str) -> io::Result<Command> {
    command(store, job, "on_finish", script, &store.record_path(job))
}

/// It gets one line as `$1`, and the details on stdin.
pub fn on_attention(
    store: &Store,
    job: &Record,
    attention: &Attention,
    script: &str,
) -> io::Result<Command> {
    let line = attention.line(job);
    let details = json!({
        "job": job.name, "reason": attention.reason, "text": attention.text, "record": job,
    });
    let input = store.job_dir(&job.name).join("attention.json");
    files::replace(&input, format!("{details}\n").as_bytes())?;
    // A script that only names a program would not pass the line on.
    let is_program = script.trim().chars().all(|c| c.is_alphanumeric() || "~/._-".contains(c));
    let script = if is_program { format!(r#"{} "$1""#, script.trim()) } else { script.into() };
    let mut command = command(store, &job.name, "on_attention", &script, &input)?;
    command.args(["on_attention", &line]);
    Ok(command)
}

/// Starts a hook for a job whose wrapper is dead, and does not wait for it.
pub fn start(mut command: Command) -> io::Result<()> {
    platform::disown(&mut command);
    // tokio reaps a dropped child, so a watcher that lives long collects no zombies.
    tokio::process::Command::from(command).spawn().map(drop)
}

/// Why an ended job needs the person's attention, if it does.
pub fn attention_at_end(store: &Store, job: &Record, long_run: Duration) -> Option<Attention> {
    let starter = job.ancestors.first();
    let whole = job.part_of().and_then(|name| store.read(name).ok()?);
    let audience = Audience {
        is_item_of_list: whole.is_some_and(|whole| whole.plan.kind.item().is_some()),
        has_live_starter: starter.is_some_and(|name| store.is_alive(name).unwrap_or(false)),
        parent_listens: !job.quiet
            && job.parent.as_ref().is_some_and(|parent| store.has_listener(parent)),
    };
    let reason = Reason::at_end(job, &audience, long_run)?;
    Some(Attention { reason, at: sys::now(), text: job.error.clone().unwrap_or_default() })
}

/// Builds the hook's command. Its output is stored with the job.
fn command(
    store: &Store,
    job: &Name,
    setting: &str,
    script: &str,
    input: &Path,
) -> io::Result<Command> {
    let path = store.job_dir(job).join(format!("{setting}.log"));
    let log = files::with_dir(&path, || files::private().create(true).append(true).open(&path))?;
    let mut command = Command::new("bash");
    shell::run_script(&mut command, script).current_dir("/");
    command.stdin(File::open(input)?).stdout(log.try_clone()?).stderr(log);
    // Jobs that the hook starts must not trigger the hook again.
    command.env(format!("PI_BG_{}", setting.to_uppercase()), " ");
    // The hook must not be stopped with the job that happened to notice this job's death.
    command.env(process::UNOWNED, "1");
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    terminal::detach(&mut command, false);
    Ok(command)
}
