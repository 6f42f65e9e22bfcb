//! Short steps that must not stop halfway. Each runs in a process with a session of its own, which
//! neither Ctrl-C nor a kill of its caller, the caller's process group or the caller's job reaches.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::RwLock;

use super::lock::Lock;
use super::{blocking, process, terminal};
use crate::error::{Context, Error, OrLog, Result};

/// Read-locked while this process waits for a step.
static UNDER_WAY: RwLock<()> = RwLock::new(());

pub struct UninterruptedStep {
    /// The internal verb that carries it out.
    pub verb: &'static str,
    /// It gets the folder in which the caller has written down what to do.
    pub carry_out: fn(&Path) -> Result<()>,
}

impl UninterruptedStep {
    /// The step's process shares `lock`, so that it stays held if the caller dies.
    pub fn run(&self, dir: &Path, lock: &Lock) -> Result<()> {
        let _under_way = UNDER_WAY.read();
        // An upgrade may have taken the binary away from under a job.
        let Some(binary) = super::own_binary().ok().filter(|path| Path::new(path).exists()) else {
            return (self.carry_out)(dir);
        };
        let mut command = Command::new(binary);
        command.arg(self.verb).arg(dir).env(process::UNOWNED, "1");
        command.stdin(lock.share().cannot("pass on a lock")?);
        terminal::detach(&mut command, false);
        // SAFETY: `signal` is safe to call between a fork and an exec.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGTERM, libc::SIG_IGN);
                Ok(())
            })
        };
        // The step inherits our stdout, so that whoever reads that to its end has also waited for
        // the step.
        let output = blocking::output_to(&mut command, Stdio::inherit()).cannot("run pi-bg")?;
        if output.status.success() {
            return Ok(());
        }
        Err(serde_json::from_slice(&output.stderr).unwrap_or_else(|_| {
            Error::failed(format!("the last step was interrupted ({})", output.status))
                .hint("nothing is lost; run the command again")
        }))
    }

    /// The step's own process.
    pub fn serve(&self, dir: &Path) -> ExitCode {
        let Err(error) = (self.carry_out)(dir) else { return ExitCode::SUCCESS };
        let json = serde_json::to_vec(&error).unwrap_or_default();
        io::stderr().write_all(&json).or_log("report an error to the caller");
        ExitCode::FAILURE
    }
}

/// Waits for the steps that this process has started.
pub async fn finished() {
    blocking::run(|| drop(UNDER_WAY.write())).await;
}
