//! Finding all of a job's processes, and stopping them.

use std::collections::HashSet;
use std::ffi::OsString;
use std::iter::successors;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use super::process::{MARK, UNOWNED, send};
use super::{blocking, lock, platform, reaper, token};
use crate::error::OrLog;
use crate::job::{Millis, Process};

/// How long a process may take to die of SIGKILL before it counts as unstoppable.
pub const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// On a busy machine, other short-lived processes can make every scan inconclusive, so give up
/// after this many. A process of ours that keeps respawning would have been seen by then.
const MAX_BLIND_LOOKS: usize = 200;

/// Few enough to be read and killed within the life of a process that keeps respawning.
const NEWEST: usize = 16;

/// The pid of a process that is known only to have the token.
const UNIDENTIFIED: u32 = 0;

/// Every process that carries the mark or the token, or descends from one that does, or from the root.
#[derive(Clone)]
pub struct ProcessTree {
    pub mark: String,
    pub token: Option<PathBuf>,
    pub root: Option<Root>,
}

#[derive(Clone, Copy)]
pub enum Root {
    ThisProcess,
    /// Every process in the session that this one began.
    Session(u32),
    /// A child of this process that is known to be alive.
    Child(u32),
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
    /// Makes the command's process a member, wherever it ends up.
    pub fn enrol(&self, command: &mut Command) {
        command.env(MARK, &self.mark);
        if let Some(path) = &self.token {
            token::give(command, path).or_log("mark a process");
        }
    }

    pub async fn is_empty(&self) -> bool {
        let tree = self.clone();
        blocking::run(move || Census::new(tree).members().is_empty()).await
    }

    /// The CPU time that the members have used, with that of the children that they have reaped.
    pub async fn cpu_time(&self) -> Duration {
        let mut census = Census::new(self.clone());
        blocking::run(move || {
            let pids: Vec<_> = census.members().iter().map(|it| Pid::from_u32(it.pid)).collect();
            let detail = ProcessRefreshKind::nothing().without_tasks().with_cpu();
            census.system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), true, detail);
            let time = |process: &sysinfo::Process| {
                let reaped = platform::cpu_of_reaped(process.pid().as_u32()).unwrap_or_default();
                Duration::from_millis(process.accumulated_cpu_time()) + reaped
            };
            pids.iter().filter_map(|&pid| census.system.process(pid)).map(time).sum()
        })
        .await
    }

    /// Those of these processes that are members. It reads only them and their ancestors.
    pub async fn among(&self, mut pids: HashSet<u32>) -> HashSet<u32> {
        let mut census = Census::new(self.clone());
        blocking::run(move || {
            pids.retain(|&pid| census.descends_from_member(Pid::from_u32(pid)));
            pids
        })
        .await
    }

    /// TERM, then after `grace` KILL, until no member is left that can be stopped.
    pub async fn stop(&self, grace: Duration) -> Stopped {
        let tree = self.clone();
        blocking::run(move || stop(Census::new(tree), grace)).await
    }
}

fn stop(mut census: Census, grace: Duration) -> Stopped {
    let began = Instant::now();
    census.kill_from = began.checked_add(grace);
    let mut stopped = census.members();
    let parent = |pid| Some(census.system.process(Pid::from_u32(pid))?.parent()?.as_u32());
    parents_first(&mut stopped, parent);
    // Only once, so that what a process starts in order to clean up can finish.
    for process in &stopped {
        send(process.pid, Signal::TERM);
        send(process.pid, Signal::CONT);
    }
    let mut left = stopped.clone();
    let mut pause = Duration::ZERO;
    while !left.is_empty() && blocking::check_cancelled().is_ok() {
        // There is no portable way to wait for a process that is not our child.
        std::thread::sleep(pause);
        let before = std::mem::replace(&mut left, census.members());
        let waited = began.elapsed();
        let may_die = |pid| waited < grace || pid == UNIDENTIFIED || send(pid, Signal::KILL);
        let dying = left.iter().filter(|process| may_die(process.pid)).count();
        if dying == 0 || waited > grace + KILL_TIMEOUT {
            break;
        }
        // To catch a process that keeps respawning, scan again at once.
        let is_chase = waited >= grace && left.iter().any(|process| !before.contains(process));
        pause = if is_chase {
            Duration::ZERO
        } else {
            (pause * 2).clamp(Duration::from_millis(1), Duration::from_millis(50))
        };
    }
    stopped.retain(|process| process.pid != UNIDENTIFIED);
    stopped.retain(|process| left.iter().all(|survivor| survivor.pid != process.pid));
    if !stopped.is_empty() || !left.is_empty() {
        tracing::debug!(stopped = stopped.len(), survivors = left.len(), took = ?began.elapsed(), "stopped processes");
    }
    Stopped { stopped, survivors: left }
}

/// A shell would go on to its next command if the present one were stopped before it. The pids do
/// not give this order, since they wrap around.
fn parents_first(processes: &mut [Process], parent: impl Fn(u32) -> Option<u32>) {
    let pids: HashSet<_> = processes.iter().map(|process| process.pid).collect();
    let above = |pid: &u32| parent(*pid).filter(|parent| pids.contains(parent));
    // Bounded, since a pid that was reused during the look could close a circle.
    processes.sort_by_cached_key(|it| successors(Some(it.pid), above).take(pids.len()).count());
}

/// Reading the process table takes time, in which a process can fork and exit unseen. So a census
/// remembers the processes that it has examined, and examines new ones until it has missed none.
struct Census {
    root: Option<Root>,
    mark: OsString,
    token: Option<PathBuf>,
    unowned: OsString,
    system: System,
    members: Vec<Pid>,
    strangers: HashSet<Pid>,
    /// Seen once with no environment or no parent, as happens in the midst of an `exec` or an exit.
    doubtful: HashSet<Pid>,
    /// Those that had the token at the last look.
    holders: HashSet<Pid>,
    /// When the grace of a stop ends.
    kill_from: Option<Instant>,
}

impl Census {
    fn new(tree: ProcessTree) -> Self {
        Self {
            root: tree.root,
            mark: format!("{MARK}={}", tree.mark).into(),
            token: tree.token,
            unowned: format!("{UNOWNED}=1").into(),
            system: System::new().expect("the process table is readable"),
            members: Vec::new(),
            strangers: HashSet::new(),
            doubtful: HashSet::new(),
            holders: HashSet::new(),
            kill_from: None,
        }
    }

    /// The living members. It is empty only if there are none.
    fn members(&mut self) -> Vec<Process> {
        let is_subreaper = platform::ADOPTS_ORPHANS && matches!(self.root, Some(Root::ThisProcess));
        let mut looks = 0;
        loop {
            if !self.strangers.is_empty() && self.kill_from.is_some_and(|at| at <= Instant::now()) {
                self.kill_newest();
            }
            looks += 1;
            let is_complete = self.look() || looks >= MAX_BLIND_LOOKS;
            let others = self.members.iter().filter(|pid| pid.as_u32() != std::process::id());
            let found: Vec<_> = others
                .filter_map(|&pid| self.system.process(pid))
                .map(|p| Process { pid: p.pid().as_u32(), name: p.name().to_string_lossy().into() })
                .collect();
            if found.is_empty() && self.has_unidentified_holder() {
                return vec![Process { pid: UNIDENTIFIED, name: "unidentified".into() }];
            }
            // A subreaper knows for certain: as long as it has a descendant, it has a child.
            let is_certain = || {
                if is_subreaper && !self.has_unowned_child() {
                    !reaper::has_children()
                } else {
                    is_complete
                }
            };
            if !found.is_empty() || is_certain() || blocking::check_cancelled().is_err() {
                return found;
            }
        }
    }

    /// Kills the newest members first. On a busy machine, a full scan takes longer than a
    /// respawning process lives.
    fn kill_newest(&mut self) {
        let mut pids = platform::pids().unwrap_or_default();
        pids.retain(|&pid| {
            pid != std::process::id() && !self.strangers.contains(&Pid::from_u32(pid))
        });
        for &pid in pids.iter().rev().take(NEWEST) {
            if self.descends_from_member(Pid::from_u32(pid)) {
                send(pid, Signal::KILL);
            }
        }
    }

    fn descends_from_member(&mut self, pid: Pid) -> bool {
        let detail =
            ProcessRefreshKind::nothing().without_tasks().with_environ(platform::ENVIRONMENTS);
        self.system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, detail);
        let Some(process) =
            self.system.process(pid).filter(|it| !it.environ().contains(&self.unowned))
        else {
            return false;
        };
        self.is_root(process)
            || self.has_mark(process)
            || process.parent().is_some_and(|parent| self.descends_from_member(parent))
    }

    /// The search for the token's holders is too slow for a process that keeps respawning.
    fn has_unidentified_holder(&self) -> bool {
        let is_alive = |process: &sysinfo::Process| process.status() != ProcessStatus::Zombie;
        self.token.as_deref().is_some_and(lock::is_in_use)
            && !self.holders.iter().filter_map(|&pid| self.system.process(pid)).any(is_alive)
    }

    fn has_unowned_child(&self) -> bool {
        let own = Some(Pid::from_u32(std::process::id()));
        self.system
            .processes()
            .values()
            .any(|process| process.parent() == own && process.environ().contains(&self.unowned))
    }

    /// Scans the process table. Returns whether every process could be classified as a member or a
    /// stranger.
    fn look(&mut self) -> bool {
        let holders = self.token.iter().flat_map(|path| token::holders(path));
        self.holders = holders.map(Pid::from_u32).collect();
        self.strangers.retain(|pid| !self.holders.contains(pid));
        let mut pids = self.refresh();
        let system = &self.system;
        let alive =
            |pid: &Pid| system.process(*pid).filter(|p| p.status() != ProcessStatus::Zombie);
        let gone: Vec<_> = pids.extract_if(.., |pid| alive(pid).is_none()).collect();
        let mut rest: Vec<_> = pids.iter().filter_map(alive).collect();

        let known: HashSet<_> =
            std::mem::take(&mut self.members).into_iter().chain(self.holders.clone()).collect();
        let mut members = HashSet::<Pid>::new();
        loop {
            let is_member = |process: &mut &sysinfo::Process| {
                self.is_root(process)
                    || !process.environ().contains(&self.unowned)
                        && (known.contains(&process.pid())
                            || process.parent().is_some_and(|parent| members.contains(&parent))
                            || self.has_mark(process))
            };
            let generation: Vec<_> = rest.extract_if(.., is_member).map(|p| p.pid()).collect();
            if generation.is_empty() {
                break;
            }
            members.extend(&generation);
            self.members.extend(generation);
        }
        let mut is_complete = gone.is_empty();
        for process in rest {
            let is_orphan = process.parent().is_some_and(|parent| alive(&parent).is_none());
            let is_doubtful = is_orphan || process.environ().is_empty();
            if is_doubtful && self.doubtful.insert(process.pid()) || may_be_in_exec(process) {
                is_complete = false;
            } else {
                self.strangers.insert(process.pid());
            }
        }
        self.strangers.extend(gone);
        is_complete
    }

    /// Rereads every process that is not a known stranger, and returns their pids.
    fn refresh(&mut self) -> Vec<Pid> {
        let detail =
            ProcessRefreshKind::nothing().without_tasks().with_environ(platform::ENVIRONMENTS);
        let Some(listed) = platform::pids() else {
            self.system.refresh_processes_specifics(ProcessesToUpdate::All, true, detail);
            let mut pids: Vec<_> = self.system.processes().keys().copied().collect();
            pids.sort();
            return pids.into_iter().filter(|pid| !self.strangers.contains(pid)).collect();
        };
        let listed: HashSet<_> = listed.into_iter().map(Pid::from_u32).collect();
        // A pid that has left the table may come back as another process.
        self.strangers.retain(|pid| listed.contains(pid));
        let mut pids: Vec<_> = listed.difference(&self.strangers).copied().collect();
        pids.sort();
        self.system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), true, detail);
        pids
    }

    /// A command that runs inside a job has the job's mark, a slash and a number of its own.
    fn has_mark(&self, process: &sysinfo::Process) -> bool {
        let rests = process.environ().iter().filter_map(|variable| {
            variable.as_encoded_bytes().strip_prefix(self.mark.as_encoded_bytes())
        });
        rests.into_iter().any(|rest| matches!(rest, [] | [b'/', ..]))
    }

    fn is_root(&self, process: &sysinfo::Process) -> bool {
        match self.root {
            None => false,
            Some(Root::ThisProcess) => process.pid().as_u32() == std::process::id(),
            Some(Root::Child(pid)) => process.pid().as_u32() == pid,
            Some(Root::Session(leader)) => process.session_id() == Some(Pid::from_u32(leader)),
            Some(Root::Worker { pid, started_at }) => {
                process.pid().as_u32() == pid
                    && process.start_time().abs_diff(started_at.unsigned_abs() / 1000) <= 2
            }
        }
    }
}

/// On a busy machine, an `exec` can wait for a core through many looks.
fn may_be_in_exec(process: &sysinfo::Process) -> bool {
    matches!(process.status(), ProcessStatus::Run | ProcessStatus::UninterruptibleDiskSleep)
        && process.environ().is_empty()
        && platform::shows_environment(process.pid().as_u32())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parents_come_first_also_where_the_pids_have_wrapped_around() {
        let parents = [(300, 301), (301, 32767), (32767, 9), (9, 1)];
        let parent = |pid| parents.iter().find(|(own, _)| *own == pid).map(|it| it.1);
        let mut processes = [300, 301, 32767].map(|pid| Process { pid, name: "sh".into() });
        parents_first(&mut processes, parent);
        assert_eq!(processes.map(|process| process.pid), [32767, 301, 300]);
    }
}
