//! Running the programs under test.

use std::fmt::{self, Display, Formatter};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, channel};

use expect_test::Expect;
use fancy_regex::Regex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{WAIT_TIMEOUT, eventually};

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    /// The output of a call that must succeed, without its last newline.
    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).stdout.trim_end().to_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON: {self:#?}"))
    }

    /// Holds the exit code and both streams to a snapshot. `UPDATE_EXPECT=1` rewrites that.
    pub fn is(self, snapshot: Expect) -> Self {
        snapshot.assert_eq(&self.to_string());
        self
    }
}

/// What differs from run to run, and what stands for it in a snapshot.
const REDACTIONS: [(&str, &str); 8] = [
    (r"/\.tmp\w+", "/.tmp"),
    (r"(/private)?/tmp/pi-bg-test-\w+", "~"),
    (r"/tmux-\d+/", "/tmux-UID/"),
    (r"-\d{10,13}(-\d+)?\b", "-TIME"),
    (
        r"\b[0-9a-f]{40}\b|\b(?=[0-9a-f]*[a-f]|\d{7}\b)[0-9a-f]{7,12}\b|(?<=as |merge )\d{10}\b",
        "HASH",
    ),
    (r"(?<=  |after |for |in |running )(\d+[hm] ?)*\d+(\.\d+)?m?s\b", "SPAN"),
    (r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d[\d:.Z]*", "DATE"),
    (r"(?<=pid )\d+", "PID"),
];

impl Display for Outcome {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        static COMPILED: LazyLock<[(Regex, &str); 8]> = LazyLock::new(|| {
            REDACTIONS.map(|(pattern, stand_in)| (Regex::new(pattern).unwrap(), stand_in))
        });
        writeln!(f, "exit {}", self.code.map_or("by a signal".into(), |code| code.to_string()))?;
        for (stream, text) in [("out", &self.stdout), ("err", &self.stderr)] {
            let text = COMPILED.iter().fold(text.clone(), |text, (pattern, stand_in)| {
                pattern.replace_all(&text, *stand_in).into_owned()
            });
            for line in text.lines() {
                writeln!(f, "{}", format!("{stream}| {line}").trim_end())?;
            }
        }
        Ok(())
    }
}

/// One snapshot for a table of calls.
pub fn all_are(outcomes: impl IntoIterator<Item = Outcome>, snapshot: Expect) {
    snapshot
        .assert_eq(&outcomes.into_iter().map(|outcome| outcome.to_string()).collect::<String>());
}

/// One snapshot for calls that must all print the same.
pub fn each_is(outcomes: impl IntoIterator<Item = Outcome>, snapshot: Expect) {
    let mut shown: Vec<_> = outcomes.into_iter().map(|outcome| outcome.to_string()).collect();
    shown.dedup();
    snapshot.assert_eq(&shown.concat());
}

pub trait Run {
    fn feed(&mut self, input: &[u8]) -> Outcome;
    fn start(&mut self) -> Running;

    fn run(&mut self) -> Outcome {
        self.feed(b"")
    }
}

impl Run for Command {
    fn feed(&mut self, input: &[u8]) -> Outcome {
        let piped = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        // A program may refuse its input without reading all of it.
        child.stdin.take().unwrap().write_all(input).ok();
        let pid = child.id();
        let (sender, ended) = channel();
        std::thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
        let Ok(output) = ended.recv_timeout(WAIT_TIMEOUT) else {
            signal(pid, Signal::KILL);
            panic!("{self:?} did not end");
        };
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Outcome {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    fn start(&mut self) -> Running {
        let piped = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        // Through `eprintln`, so that it shows only if the test fails.
        let stderr = BufReader::new(child.stderr.take().unwrap()).lines();
        std::thread::spawn(|| stderr.map_while(Result::ok).for_each(|line| eprintln!("{line}")));
        let mut stdout = BufReader::new(child.stdout.take().unwrap()).lines();
        let (sender, lines) = channel();
        std::thread::spawn(move || stdout.try_for_each(|line| sender.send(line.ok()?).ok()));
        Running { child, lines }
    }
}

/// A program in the background, killed when dropped.
pub struct Running {
    pub child: Child,
    lines: Receiver<String>,
}

impl Running {
    #[track_caller]
    pub fn line(&self) -> String {
        self.lines.recv_timeout(WAIT_TIMEOUT).expect("a line of output")
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// The pids of its children that have this argument.
    pub fn children_running(&self, argument: &str) -> Vec<u32> {
        let system = sysinfo::System::new_all().unwrap();
        let matching = system.processes().values().filter(|process| {
            process.parent().is_some_and(|parent| parent.as_u32() == self.child.id())
                && process.cmd().contains(&argument.into())
        });
        matching.map(|process| process.pid().as_u32()).collect()
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the program exits", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

pub fn is_running(pid: u32) -> bool {
    let mut system = sysinfo::System::new().unwrap();
    let pid = sysinfo::Pid::from_u32(pid);
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), true);
    system.process(pid).is_some_and(|process| process.status() != sysinfo::ProcessStatus::Zombie)
}
