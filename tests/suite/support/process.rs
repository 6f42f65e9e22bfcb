//! Running the programs under test.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{WAIT_TIMEOUT, assert_has, eventually};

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

    /// One error, one hint, and nothing else.
    #[track_caller]
    pub fn fails(self, code: i32, cause: &str) -> Self {
        let labels: Vec<_> = self.stderr.lines().map(|line| line.split(':').next()).collect();
        assert_eq!((labels, &*self.stdout), (vec![Some("error"), Some("hint")], ""), "{self:#?}");
        assert_has(&self.stderr, cause);
        self.exits(code)
    }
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
