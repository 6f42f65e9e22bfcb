//! Running the wrapper's child processes, and seeing that nothing is left of them.

use std::cell::Cell;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::{Command, ExitStatus};
use std::rc::Rc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};

use super::process::MARK;
use super::process_tree::{ProcessTree, Root, Stopped};
use super::terminal::Terminal;
use super::{platform, reaper};
use crate::job::{Io, Outcome};

/// Time for a process such as the `tee` in `cmd > >(tee file)` to finish by itself.
const STRAGGLER_TIMEOUT: Duration = Duration::from_millis(100);

/// More than a pipe holds.
const MAX_BUFFERED_READS: usize = 8;

#[derive(Default)]
pub struct Children {
    reaped: watch::Sender<()>,
    /// How many commands `run` has started.
    runs: Cell<u64>,
}

/// How a command that `run` has started has ended.
pub struct Ran {
    /// `None` if its time ran out.
    pub outcome: Option<Outcome>,
    /// What it has left running.
    pub stopped: Stopped,
}

pub struct Child {
    pub pid: u32,
    exit: oneshot::Receiver<ExitStatus>,
}

impl Children {
    pub fn adopt() -> io::Result<Rc<Self>> {
        platform::adopt_orphans()?;
        let mut exits = signal(SignalKind::child())?;
        reaper::enable();
        let children = Rc::new(Self::default());
        let own = Rc::clone(&children);
        tokio::task::spawn_local(async move {
            while exits.recv().await.is_some() {
                reaper::reap();
                own.reaped.send_replace(());
            }
        });
        Ok(children)
    }

    pub fn spawn(&self, mut command: Command) -> io::Result<Child> {
        let (child, exit) = reaper::start(&mut command)?;
        Ok(Child { pid: child.id(), exit: exit.expect("`adopt` has started the reaper") })
    }

    /// Runs a command beside others, to its end or for `limit` at most. Like a job, it is over only
    /// when its processes are gone and `print` has had all of its output.
    pub async fn run(
        &self,
        mut command: Command,
        limit: Duration,
        grace: Duration,
        mut print: impl AsyncFnMut(&[u8]),
    ) -> io::Result<Ran> {
        let terminal = Terminal::open(Io::Pipe)?;
        terminal.connect(&mut command)?;
        let mark = self.mark_apart(&mut command);
        let mut child = self.spawn(command)?;
        let processes = ProcessTree { mark, token: None, root: Some(Root::Session(child.pid)) };
        let mut ended = pin!(async {
            let outcome = tokio::time::timeout(limit, child.exited()).await.ok();
            let stopped = match outcome {
                Some(_) => self.stop_leftovers(&processes, grace).await,
                None => processes.stop(grace).await,
            };
            Ran { outcome, stopped }
        });
        let mut buffer = vec![0; 1 << 16];
        let ran = loop {
            tokio::select! {
                ran = &mut ended => break ran,
                count = terminal.ours.read(&mut buffer) => print(&buffer[..count]).await,
            }
            tokio::task::yield_now().await;
        };
        // Bounded, since a process that could not be stopped may write on.
        for _ in 0..MAX_BUFFERED_READS {
            match terminal.ours.read_now(&mut buffer) {
                0 => break,
                count => print(&buffer[..count]).await,
            }
        }
        Ok(ran)
    }

    /// Extends the mark of the command's job, so that its processes can be told from the others'.
    fn mark_apart(&self, command: &mut Command) -> String {
        self.runs.update(|runs| runs + 1);
        let of_job =
            command.get_envs().find(|(name, _)| *name == MARK).and_then(|(_, value)| value);
        let of_job = of_job.map_or(std::process::id().to_string(), |it| it.display().to_string());
        let mark = format!("{of_job}/{}", self.runs.get());
        command.env(MARK, &mark);
        mark
    }

    /// Gives what a command has left running a moment to finish by itself, and then stops it.
    pub async fn stop_leftovers(&self, processes: &ProcessTree, grace: Duration) -> Stopped {
        match tokio::time::timeout(STRAGGLER_TIMEOUT, self.gone(processes)).await {
            Ok(()) => Stopped::default(),
            Err(_) => processes.stop(grace).await,
        }
    }

    /// A quick proof that no descendant is left. `false` means that there may be some.
    pub fn certainly_none(&self) -> bool {
        platform::ADOPTS_ORPHANS && !reaper::reap()
    }

    /// Returns when the last descendant may have exited, counting from this call.
    pub fn changed(&self) -> impl Future<Output = ()> + use<> {
        let mut reaped = self.reaped.subscribe();
        async move {
            if platform::ADOPTS_ORPHANS {
                _ = reaped.changed().await;
            } else {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }

    /// Waits until the last of these processes has exited.
    pub async fn gone(&self, processes: &ProcessTree) {
        loop {
            let changed = self.changed();
            if self.are_surely_gone(processes) || processes.is_empty().await {
                return;
            }
            changed.await;
        }
    }

    /// A quick look, which spares most commands a reading of the process table.
    fn are_surely_gone(&self, processes: &ProcessTree) -> bool {
        match processes.root {
            // Any process that outlives its command becomes our child.
            Some(Root::Session(_)) if platform::ADOPTS_ORPHANS => !reaper::may_have_orphans(),
            Some(Root::Session(leader)) => Pid::from_raw(leader as i32)
                .is_some_and(|group| test_kill_process_group(group).is_err()),
            Some(Root::ThisProcess) => self.certainly_none(),
            // The processes of a call that has moved are its keeper's children.
            Some(Root::Worker { .. } | Root::Child(_)) | None => false,
        }
    }
}

impl Child {
    /// For a child with a session of its own.
    pub fn kill_group(&self) {
        if let Some(group) = Pid::from_raw(self.pid as i32) {
            _ = kill_process_group(group, Signal::KILL);
        }
    }

    pub async fn status(&mut self) -> ExitStatus {
        (&mut self.exit).await.expect("the reaper lives as long as the process")
    }

    pub async fn exited(&mut self) -> Outcome {
        outcome(self.status().await)
    }
}

pub fn outcome(status: ExitStatus) -> Outcome {
    match status.signal() {
        Some(signal) => Outcome::signalled(signal),
        None => Outcome::exited(status.code().unwrap_or(1)),
    }
}
