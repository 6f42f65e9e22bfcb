//! A test's own home, state directory and tmux servers.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use tempfile::TempDir;

use super::{Outcome, Run, Running, eventually, is_running, until};

/// The binary under test. `scripts/bench` and `scripts/test-release` name a release build.
pub fn pi_bg() -> String {
    std::env::var("PI_BG_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_pi-bg").into())
}

/// Where `scripts/test` puts Python's tools, and the wheels that tests install.
pub const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools");

/// The packages of the JavaScript projects in tests.
pub const RUNNERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node/runners/node_modules");

pub struct Sandbox {
    _dir: TempDir,
    pub home: PathBuf,
    /// Where commands run.
    pub work: PathBuf,
    pub agent_dir: PathBuf,
    pub tmux_dir: PathBuf,
}

impl Sandbox {
    pub fn new() -> Self {
        // Under /tmp, where socket paths are short.
        let dir = TempDir::with_prefix_in("pi-bg-test-", "/tmp").unwrap();
        let home = dir.path().canonicalize().unwrap();
        let (work, agent_dir, tmux_dir) =
            (home.join("work"), home.join(".pi/agent"), home.join("tmux"));
        for dir in [&work, &agent_dir, &tmux_dir, &home.join("tmp")] {
            fs::create_dir_all(dir).unwrap();
        }
        Self { _dir: dir, home, work, agent_dir, tmux_dir }
    }

    pub fn state(&self) -> PathBuf {
        self.agent_dir.join("bg-tasks")
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let node_tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/node/node_modules/.bin");
        let ours = Path::new(&pi_bg()).parent().unwrap().to_owned();
        let path = format!(
            "{}:{}/shims:{}:{TOOLS}/bin:{}",
            ours.display(),
            self.home.display(),
            node_tools.display(),
            std::env::var("PATH").unwrap()
        );
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.work).env("PATH", path).env("HOME", &self.home);
        command.env("TMUX_TMPDIR", &self.tmux_dir).env("PI_CODING_AGENT_DIR", &self.agent_dir);
        command.envs([("LANG", "C.UTF-8"), ("PI_BG_LINGER", "0"), ("PI_OFFLINE", "1")]);
        command.env("PI_BG_RETRY_BACKOFF", "0");
        // A process that is killed leaves its temporary files behind.
        command.env("TMPDIR", self.home.join("tmp"));
        // Shared, because it shortens each start of pi.
        command.env("NODE_COMPILE_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("node"));
        command
    }

    pub fn bg(&self, args: &[&str]) -> Command {
        let mut command = self.command(pi_bg());
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        self.bg(args).run()
    }

    /// Starts a bash job and returns its name.
    #[track_caller]
    pub fn launch(&self, args: &[&str]) -> String {
        self.bg(&["bash"]).args(args).run().ok()
    }

    /// Starts an agent job and returns its name.
    #[track_caller]
    pub fn task(&self, args: &[&str]) -> String {
        self.bg(&["task"]).args(args).run().ok()
    }

    /// Writes the user's settings.
    pub fn configure(&self, settings: Value) {
        fs::write(self.agent_dir.join("bg.json"), settings.to_string()).unwrap();
    }

    /// Waits until the job's record has this value at a JSON pointer.
    #[track_caller]
    pub fn shows(&self, job: &str, pointer: &str, value: impl Into<Value>) {
        let (what, value) = (format!("{job} shows another {pointer}"), value.into());
        until(&what, || self.record(job).pointer(pointer) == Some(&value));
    }

    #[track_caller]
    pub fn record(&self, job: &str) -> Value {
        self.run(&["status", job, "--json"]).exits(0).json()
    }

    pub fn records(&self) -> Vec<Value> {
        serde_json::from_value(self.run(&["list", "--json"]).json()).unwrap()
    }

    /// Waits for the job and returns its final record.
    #[track_caller]
    pub fn ended(&self, job: &str) -> Value {
        self.run(&["wait", job, "--json"]).json()["jobs"][0].clone()
    }

    /// Waits for a line of the job's output, and returns it.
    #[track_caller]
    pub fn printed(&self, job: &str, pattern: &str) -> String {
        let reply = self.run(&["wait", job, "--pattern", pattern, "--json"]).json();
        reply["line"].as_str().unwrap_or_else(|| panic!("{reply}\n{}", self.log(job))).to_owned()
    }

    pub fn log(&self, job: &str) -> String {
        self.run(&["logs", job]).exits(0).stdout
    }

    /// What `PI_BG_LOG` has written so far.
    pub fn diagnostics(&self) -> String {
        fs::read_to_string(self.state().join("debug.log")).unwrap_or_default()
    }

    pub fn watch(&self, parent: &str) -> Running {
        self.bg(&["watch", "--parent", parent]).start()
    }

    /// The ids of all parents' unacknowledged notices.
    pub fn pending(&self) -> Vec<String> {
        let files = Self::files_under(&self.state().join("outbox"));
        let names = files.iter().map(|file| file.file_name().unwrap().to_str().unwrap().to_owned());
        names.filter(|name| !name.starts_with('.')).collect()
    }

    /// The names in the live index.
    pub fn live(&self) -> Vec<String> {
        let files = Self::files_under(&self.state().join("live"));
        let names = files.iter().map(|file| file.file_name().unwrap().to_str().unwrap().to_owned());
        names.filter(|name| name.starts_with("pi-bg-")).collect()
    }

    /// The claims on pools and slots.
    pub fn tickets(&self) -> Value {
        let table = fs::read_to_string(self.state().join("slots/pools.json"));
        serde_json::from_str(table.as_deref().unwrap_or("[]")).unwrap()
    }

    /// A script that waits until `open` is called with the same name.
    pub fn gate(&self, name: &str) -> String {
        format!("until [ -e {}/{name}.open ]; do sleep 0.05; done", self.home.display())
    }

    pub fn open(&self, gate: &str) {
        fs::write(self.home.join(format!("{gate}.open")), "").unwrap();
    }

    /// Writes a file, relative to the working directory.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.work.join(path)).unwrap()
    }

    /// Writes a bash script that can be run, and returns its path.
    pub fn script(&self, path: &str, body: &str) -> String {
        // By another process: a file that this one has open while it forks cannot be run.
        let (path, text) = (self.work.join(path), format!("#!/usr/bin/env bash\n{body}\n"));
        let write = r#"mkdir -p "${0%/*}"; cat > "$0"; chmod +x "$0""#;
        self.command("bash").args(["-c", write]).arg(&path).feed(text.as_bytes()).ok();
        path.display().to_string()
    }

    /// The pids that a job has appended to the file `pids`, once there are `count` of them.
    pub fn pids(&self, count: usize) -> Vec<u32> {
        eventually("the job's processes have started", || {
            let text = fs::read_to_string(self.work.join("pids")).ok()?;
            let pids: Vec<_> = text.lines().map(|pid| pid.parse().unwrap()).collect();
            (pids.len() == count).then_some(pids)
        })
    }

    /// A call to the tmux server that has the jobs.
    pub fn tmux(&self, args: &[&str]) -> Outcome {
        self.command("tmux").args(["-L", "pi-bg"]).args(args).run()
    }

    #[track_caller]
    pub fn wrapper_pid(&self, job: &str) -> u32 {
        self.record(job)["pid"].as_u64().unwrap() as u32
    }

    /// Waits until the job's wrapper has exited, with all that it does after the job's end.
    pub fn wrapper_gone(&self, job: &str) {
        let pid = self.ended(job)["pid"].as_u64().unwrap() as u32;
        until("the wrapper exits", || !is_running(pid));
    }

    pub fn files_under(dir: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        let below = |entry: fs::DirEntry| match entry.file_type() {
            Ok(kind) if kind.is_dir() => Self::files_under(&entry.path()),
            _ => vec![entry.path()],
        };
        entries.flat_map(below).collect()
    }

    /// The processes that have this sandbox's home, all of which its test has started.
    pub fn processes(&self) -> Vec<Pid> {
        let home = format!("HOME={}", self.home.display()).into();
        let details =
            ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        let mut system = System::new().unwrap();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let ours = system.processes().values().filter(|process| process.environ().contains(&home));
        ours.filter_map(|process| Pid::from_raw(process.pid().as_u32() as i32)).collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // Few enough that the failure's own message stays in sight.
            let jobs = self.run(&["list"]).stdout;
            eprintln!("The newest jobs at the failure:");
            jobs.lines().take(12).for_each(|line| eprintln!("{line}"));
        }
        for job in self.live() {
            self.run(&["kill", &job]);
        }
        // tmux servers, and programs that would write into the home while it is being removed.
        until("no process is left", || {
            let left = self.processes();
            for &pid in &left {
                kill_process(pid, Signal::KILL).ok();
            }
            left.is_empty()
        });
    }
}
