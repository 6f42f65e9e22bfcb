//! The benchmark. Each row takes turns between pi-bg and its yardstick, so that both see the same
//! machine, and reports their medians. `docs/performance.md` explains the rows.

mod agents;
mod backlog;
mod calls;
mod history;
mod machines;
mod output;
mod peers;
mod queues;
#[allow(dead_code, unused_imports)]
#[path = "../suite/support/mod.rs"]
mod support;
mod worktrees;

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use peers::{Pueue, tsp};
use support::{Run, Sandbox};

const SAMPLES: usize = 101;

/// For a peer that is only there to be seen.
const NO_TARGET: f64 = f64::INFINITY;

/// Long enough for the last sample's processes to end, and for a waiter to be asleep.
const SETTLE: Duration = Duration::from_millis(30);

fn main() {
    let wanted = std::env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    let measures: &[(&str, fn())] = &[
        ("launch", launch),
        ("wake", wake),
        ("output", output::measure),
        ("list", list),
        ("history", history::measure),
        ("each", each),
        ("queues", queues::measure),
        ("machines", machines::measure),
        ("agents", agents::measure),
        ("backlog", backlog::measure),
        ("worktree", worktrees::measure),
        ("calls", calls::measure),
        ("idle", idle),
    ];
    println!("{:36} {:>9} {:>22} {:>7} {:>7}", "measure", "pi-bg", "yardstick", "ratio", "target");
    for (_, measure) in measures.iter().filter(|(name, _)| name.contains(&wanted)) {
        measure();
    }
}

fn compare(
    title: &str,
    target: f64,
    ours: impl FnMut() -> Duration,
    theirs: (&str, impl FnMut() -> Duration),
) {
    compare_in(SAMPLES, title, target, ours, theirs);
}

fn median_ms(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}

/// The sum of the numbers on the lines with this label, in one of a process's files in /proc.
fn proc_sum(pid: &str, file: &str, label: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let values = text.lines().filter(|line| line.contains(label));
    values.map(|line| line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()).sum()
}

fn compare_in(
    samples: usize,
    title: &str,
    target: f64,
    mut ours: impl FnMut() -> Duration,
    (yardstick, mut theirs): (&str, impl FnMut() -> Duration),
) {
    let (a, b) = (0..samples).map(|_| (ours(), theirs())).unzip();
    let [a, b] = [a, b].map(median_ms);
    let verdict = match target {
        f64::INFINITY => String::new(),
        _ => format!("{target:6.2}×{}", if a / b <= target { "" } else { "  MISSED" }),
    };
    println!("{title:36} {a:6.2} ms {yardstick:>12} {b:6.2} ms {:6.3}× {verdict}", a / b);
}

fn time(command: &mut Command) -> Duration {
    sleep(SETTLE);
    let began = Instant::now();
    assert!(command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success());
    began.elapsed()
}

/// A sandbox whose tmux server stays up, and whose retention has had its turn.
fn warm() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.launch(&["sleep 3600"]);
    sandbox.wrapper_gone(&sandbox.launch(&["true"]));
    sandbox.command("mkfifo").arg("gate").run().ok();
    sandbox
}

fn launch() {
    let sandbox = warm();
    let bare = ["-L", "pi-bg", "new-session", "-d", "bash", "-c", "true"];
    let tmux = || ("tmux", || time(sandbox.command("tmux").args(bare)));
    let as_alias = || time(sandbox.command("bg_bash").arg("true"));
    compare("launch returns, as bg_bash", 1.5, as_alias, tmux());
    let (pueue, ours) = (Pueue::start(&sandbox), || time(&mut sandbox.bg(&["bash", "true"])));
    compare_in(
        21,
        "launch returns",
        NO_TARGET,
        ours,
        ("pueue", || time(&mut pueue.command(&["add", "true"]))),
    );
    compare_in(
        21,
        "launch returns",
        NO_TARGET,
        ours,
        ("tsp", || time(&mut tsp(&sandbox, &["true"]))),
    );
    tsp(&sandbox, &["-K"]).run();
}

fn list() {
    let sandbox = warm();
    let pueue = Pueue::start(&sandbox);
    pueue.command(&["parallel", "0"]).run().ok();
    plant(&sandbox, 998, 48);
    (0..1000).for_each(|_| drop(pueue.command(&["add", "true"]).run().ok()));
    pueue.command(&["wait", "--quiet"]).run();
    let theirs = || time(&mut pueue.command(&["status", "--json"]));
    compare_in(
        31,
        "list --json with 1,000 jobs",
        1.0,
        || time(&mut sandbox.bg(&["list", "--json"])),
        ("pueue", theirs),
    );
}

/// Copies the record of a finished job, as if another session had run it ten times a second, from some
/// hours ago on.
fn plant(sandbox: &Sandbox, count: usize, hours_ago: i64) {
    let mut record = sandbox.record("true");
    record["parent"] = "another".into();
    for n in 0..count {
        let step = if n == 0 { -hours_ago * 3_600_000 } else { 100 };
        for time in ["started_at", "running_at", "completed_at"] {
            record[time] = (record[time].as_i64().unwrap() + step).into();
        }
        let name = format!("pi-bg-true-{hours_ago}{n:06}");
        record["name"] = name.as_str().into();
        fs::write(sandbox.state().join(format!("{name}.json")), format!("{record:#}")).unwrap();
        fs::write(sandbox.state().join(format!("{name}.log")), "").unwrap();
    }
    rustix::fs::sync();
}

/// Ends a job that runs `cat gate`, and times how long `woken` takes from there.
fn release(sandbox: &Sandbox, woken: impl FnOnce()) -> Duration {
    let gate = File::options().write(true).open(sandbox.work.join("gate")).unwrap();
    sleep(SETTLE);
    let began = Instant::now();
    drop(gate);
    woken();
    began.elapsed()
}

fn release_to_exit(sandbox: &Sandbox, waiter: &mut Command) -> Duration {
    let mut waiter = waiter.stdout(Stdio::null()).spawn().unwrap();
    release(sandbox, || assert!(waiter.wait().unwrap().success()))
}

fn wake() {
    let sandbox = warm();
    let tsp = |args: &[&str]| tsp(&sandbox, args);
    let spooler = || {
        let id = tsp(&["cat", "gate"]).run().ok();
        release_to_exit(&sandbox, &mut tsp(&["-w", &id]))
    };
    let start = |parent| sandbox.launch(&["--parent", parent, "--", "cat", "gate"]);

    let waiter = || release_to_exit(&sandbox, &mut sandbox.bg(&["wait", &start("waiter")]));
    compare("job's exit to the waiter's exit", 1.5, waiter, ("tsp -w", spooler));

    let pueue = Pueue::start(&sandbox);
    let polled = || {
        let id = pueue.command(&["add", "--print-task-id", "cat gate"]).run().ok();
        release_to_exit(&sandbox, &mut pueue.command(&["wait", &id]))
    };
    compare_in(3, "job's exit to the waiter's exit", NO_TARGET, waiter, ("pueue wait", polled));

    let matcher = || {
        let job = sandbox.launch(&["read < gate; echo ready; exec sleep 600"]);
        let took =
            release_to_exit(&sandbox, &mut sandbox.bg(&["wait", &job, "--pattern", "ready"]));
        sandbox.run(&["kill", &job]).ok();
        took
    };
    compare_in(31, "a line to a pattern wait's exit", 5.0, matcher, ("tsp -w", spooler));

    let watch = sandbox.watch("watcher");
    let watcher = || {
        let job = start("watcher");
        let took = release(&sandbox, || drop(watch.line()));
        sandbox.run(&["ack", "--parent", "watcher", &format!("{job}.finished")]).ok();
        took
    };
    compare("job's exit to the watcher's line", 3.0, watcher, ("tsp -w", spooler));
    tsp(&["-K"]).run();
}

fn each() {
    let sandbox = warm();
    sandbox.sh("seq 1000 > list; mkdir ~/.parallel; touch ~/.parallel/will-cite");
    let theirs = || {
        let results = tempfile::tempdir_in(&sandbox.home).unwrap();
        let mut parallel = sandbox.command("parallel");
        time(
            parallel
                .args(["-j2", "--joblog", "joblog", "--results"])
                .arg(results.path())
                .args(["true", "::::", "list"]),
        )
    };
    let ours = || time(&mut sandbox.bg(&["bash", "--wait", "--each", "list", "-j", "2", "true"]));
    compare_in(3, "1,000 items, two at a time", 1.0, ours, ("parallel", theirs));
}

fn idle() {
    const JOBS: usize = 500;
    const WINDOW: Duration = Duration::from_secs(10);
    let sandbox = Sandbox::new();
    let pid = |_| sandbox.record(&sandbox.launch(&["echo up; sleep 3600"]))["pid"].to_string();
    let pids: Vec<_> = (0..JOBS).map(pid).collect();
    let wakeups = || pids.iter().map(|pid| proc_sum(pid, "status", "ctxt_switches")).sum::<u64>();
    sleep(Duration::from_secs(1));
    let before = wakeups();
    sleep(WINDOW);
    let woken = wakeups() - before;
    let memory = pids.iter().map(|pid| proc_sum(pid, "smaps_rollup", "Private_")).max().unwrap();
    let threads = pids.iter().map(|pid| proc_sum(pid, "status", "Threads")).max().unwrap();
    println!(
        "\n{JOBS} idle wrappers of {threads} thread each: at most {memory} KB of private memory"
    );
    println!("(target: 250), and {woken} wake-ups in {WINDOW:?} (target: none)");
    let descriptors = pids.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).unwrap());
    let targets = descriptors.filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
    println!(
        "They hold {} inotify instances.",
        targets.filter(|to| to.to_string_lossy().contains("inotify")).count()
    );
    sandbox.tmux(&["kill-server"]);
}
