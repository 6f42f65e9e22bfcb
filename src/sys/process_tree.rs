//! Finding all of a job's processes, and stopping them.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::job::{Millis, Process};

/// The environment variable that marks a job's processes, wherever they end up.
pub const MARK: &str = "PI_BG_MARK";

/// The variable that marks a process as no job's own, whichever happened to start it: a tmux
/// server, which carries other jobs, or `on_finish`. Servers outlive upgrades, so the name stays.
pub const UNOWNED: &str = "PI_BG_SERVER";

/// How long a process may take to die of SIGKILL before it counts as unstoppable.
pub const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// Every process that carries the mark or descends from one that does, or from the root.
pub struct ProcessTree {
    pub mark: String,
    pub root: Option<Root>,
}

#[derive(Clone, Copy)]
pub enum Root {
    ThisProcess,
    /// The start time tells the worker from a later process with its pid.
    Worker {
        pid: u32,
        started_at: Millis,
    },
}

#[derive(Default)]
pub struct Stopped {
    pub stopped: Vec<Process>,
    pub survivors: Vec<Process>,
}

impl ProcessTree {
    /// Its living members, parents before their children.
    pub fn members(&self) -> Vec<Process> {
        let system = snapshot();
        let mark = OsString::from(format!("{MARK}={}", self.mark));
        let unowned = OsString::from(format!("{UNOWNED}=1"));
        let mut children = HashMap::<_, Vec<_>>::new();
        let mut found = Vec::new();
        for process in system.processes().values() {
            let is_root = self.is_root(process);
            if is_root || !process.environ().contains(&unowned) {
                children.entry(process.parent()).or_default().push(process);
                if is_root || process.environ().contains(&mark) {
                    found.push(process);
                }
            }
        }
        found.sort_by_key(|process| process.pid());

        let mut seen: HashSet<_> = found.iter().map(|process| process.pid()).collect();
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            let own = children.remove(&Some(parent.pid())).unwrap_or_default();
            found.extend(own.into_iter().filter(|child| seen.insert(child.pid())));
            next += 1;
        }
        found
            .into_iter()
            .filter(|process| process.status() != ProcessStatus::Zombie)
            .map(|p| Process { pid: p.pid().as_u32(), name: p.name().to_string_lossy().into() })
            .filter(|process| process.pid != std::process::id())
            .collect()
    }

    fn is_root(&self, process: &sysinfo::Process) -> bool {
        match self.root {
            None => false,
            Some(Root::ThisProcess) => process.pid().as_u32() == std::process::id(),
            Some(Root::Worker { pid, started_at }) => {
                process.pid().as_u32() == pid
                    && process.start_time().abs_diff(started_at.unsigned_abs() / 1000) <= 2
            }
        }
    }

    /// TERM, then after `grace` KILL, until no member is left that can be stopped.
    pub async fn stop(&self, grace: Duration) -> Stopped {
        let began = Instant::now();
        let mut stopped = self.members();
        if stopped.is_empty() {
            return Stopped::default();
        }
        // Only once, so that what a process starts in order to clean up can finish.
        for process in &stopped {
            send(process.pid, Signal::TERM);
            send(process.pid, Signal::CONT);
        }
        // There is no portable way to wait for a process that is not our child.
        let mut pause = Duration::from_millis(1);
        let survivors = loop {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(50));
            let left = self.members();
            let waited = began.elapsed();
            let dying = left.iter().filter(|p| waited < grace || send(p.pid, Signal::KILL)).count();
            if dying == 0 || waited > grace + KILL_TIMEOUT {
                break left;
            }
        };
        stopped.retain(|process| survivors.iter().all(|survivor| survivor.pid != process.pid));
        Stopped { stopped, survivors }
    }
}

/// Returns `false` if we may not signal the process.
pub fn send(pid: u32, signal: Signal) -> bool {
    let pid = pid.try_into().ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| kill_process(pid, signal) != Err(Errno::PERM))
}

fn snapshot() -> System {
    let mut system = System::new().expect("the process table is readable");
    let detail = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, detail);
    system
}
