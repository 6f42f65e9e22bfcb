//! What a process passes on to its descendants and they cannot change: its sandbox, its hard limits
//! and its niceness. A job gets these from its tmux server, and not from its caller.

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;

use rustix::process::{Pid, getpriority_process};

const NAMESPACES: [&str; 8] =
    ["mnt", "net", "pid_for_children", "user", "ipc", "uts", "cgroup", "time_for_children"];

/// The lines of `/proc/PID/status` that show a sandbox with no namespace, such as Landlock's.
const RESTRICTIONS: [&str; 2] = ["NoNewPrivs", "Seccomp"];

/// Where there is no `/proc`, all processes have the same surroundings.
#[derive(Debug)]
pub struct Surroundings {
    sandbox: Vec<String>,
    hard_limits: Vec<u64>,
    nice: i32,
}

impl Surroundings {
    pub fn own() -> Self {
        Self::read("self", None)
    }

    /// A process that cannot be seen or read gets surroundings that match no other's.
    pub fn of(pid: Option<i32>) -> Self {
        Self::read(&pid.unwrap_or(0).to_string(), pid.and_then(Pid::from_raw))
    }

    fn read(entry: &str, pid: Option<Pid>) -> Self {
        let path = |file: &str| format!("/proc/{entry}/{file}");
        let [status, limits] = ["status", "limits"].map(|file| {
            // These files claim to be empty, so they would be read in small pieces.
            let mut text = String::with_capacity(4096);
            _ = fs::File::open(path(file)).and_then(|mut file| file.read_to_string(&mut text));
            text
        });
        let namespaces =
            NAMESPACES.iter().filter_map(|name| fs::read_link(path(&format!("ns/{name}"))).ok());
        let mut sandbox: Vec<_> = namespaces.map(|link| link.display().to_string()).collect();
        sandbox.extend(
            fs::metadata(path("root")).map(|root| format!("root {} {}", root.dev(), root.ino())),
        );
        let is_restriction = |line: &&str| RESTRICTIONS.iter().any(|name| line.starts_with(name));
        sandbox.extend(status.lines().filter(is_restriction).map(String::from));
        // The table has fixed columns, and the third is a number or "unlimited".
        let hard_limit = |row: &str| row.get(47..)?.split(' ').next()?.parse().ok();
        let hard_limits =
            limits.lines().skip(1).map(|row| hard_limit(row).unwrap_or(u64::MAX)).collect();
        Self { sandbox, hard_limits, nice: getpriority_process(pid).unwrap_or(0) }
    }

    pub fn is_same_sandbox(&self, other: &Self) -> bool {
        self.sandbox == other.sandbox
    }

    pub fn is_tighter_than(&self, other: &Self) -> bool {
        self.nice > other.nice
            || self.hard_limits.iter().zip(&other.hard_limits).any(|(own, other)| own < other)
    }
}
