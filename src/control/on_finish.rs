//! The person's `on_finish` command.

use std::fs::File;
use std::io;
use std::process::Command;

use crate::job::Name;
use crate::store::Store;
use crate::sys::{files, platform, process, shell, terminal};

/// Starts it for a job whose wrapper is dead, and does not wait for it.
pub fn start(store: &Store, job: &Name, script: &str) -> io::Result<()> {
    let mut command = command(store, job, script)?;
    platform::disown(&mut command);
    // tokio reaps a dropped child, so a watcher that lives long collects no zombies.
    tokio::process::Command::from(command).spawn().map(drop)
}

/// It gets the final record on stdin, and what it prints is kept with the job.
pub fn command(store: &Store, job: &Name, script: &str) -> io::Result<Command> {
    let path = store.job_dir(job).join("on_finish.log");
    let log = files::with_dir(&path, || files::private().create(true).append(true).open(&path))?;
    let mut command = Command::new("bash");
    shell::run_script(&mut command, script).current_dir("/");
    command.stdin(File::open(store.record_path(job))?).stdout(log.try_clone()?).stderr(log);
    // A job that the command starts must not set it off again.
    command.env("PI_BG_ON_FINISH", " ");
    // Nor may it end with a job that has noticed this one's death.
    command.env(process::UNOWNED, "1");
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    terminal::detach(&mut command, false);
    Ok(command)
}
