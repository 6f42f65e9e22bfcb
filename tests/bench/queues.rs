//! What a long queue costs: the CPU of one hand-off, and the memory of a waiter.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::support::{Run, Sandbox};
use crate::{compare_in, proc_sum, release, warm};

const HAND_OFFS: usize = 11;

/// Long enough for a hand-off to be over, and for the jobs that it woke to be asleep again.
const QUIET: Duration = Duration::from_millis(500);

struct Queue {
    sandbox: Sandbox,
    /// Oldest first.
    wrappers: Vec<String>,
}

impl Queue {
    /// Each job holds a pool of one until `gate` is opened and closed.
    fn new(length: usize) -> Self {
        let sandbox = warm();
        // A wrapper lingers, so that its CPU time can still be read after its job's end.
        sandbox.configure(json!({"max_jobs": 2000, "pools": {"one": {"size": 1}}}));
        let launch = |_| {
            let mut launch = sandbox.bg(&["bash", "--json", "--needs", "one", "--", "cat", "gate"]);
            launch.env("PI_BG_LINGER", "1h").run().json()["pid"].to_string()
        };
        let wrappers = (0..length + HAND_OFFS).map(launch).collect();
        sleep(QUIET);
        Self { sandbox, wrappers }
    }

    fn cpu(&self) -> Vec<Duration> {
        let of = |pid: &String| {
            let times = fs::read_to_string(format!("/proc/{pid}/schedstat")).unwrap();
            Duration::from_nanos(times.split(' ').next().unwrap().parse().unwrap())
        };
        self.wrappers.iter().map(of).collect()
    }

    /// The CPU time of each wrapper that it woke.
    fn hand_off(&self) -> Vec<Duration> {
        let before = self.cpu();
        release(&self.sandbox, || sleep(QUIET));
        let spent = self.cpu().into_iter().zip(before).map(|(after, before)| after - before);
        spent.filter(|spent| !spent.is_zero()).collect()
    }
}

pub fn measure() {
    let long = Queue::new(1000);
    let short = Queue::new(100);
    let mut most_woken = 0;
    let of_long = || {
        let spent = long.hand_off();
        most_woken = most_woken.max(spent.len());
        spent.iter().sum()
    };
    let of_short = || short.hand_off().iter().sum();
    compare_in(
        HAND_OFFS,
        "a hand-off's CPU, 1,000 queued",
        20.0,
        of_long,
        ("100 queued", of_short),
    );
    let waiters = long.wrappers[HAND_OFFS + 1..].iter();
    let memory = waiters.map(|pid| proc_sum(pid, "smaps_rollup", "Private_")).max().unwrap();
    println!("It woke at most {most_woken} wrappers, the one that ended included.");
    println!("A waiter has at most {memory} KB of private memory (target: 500).");
    for queue in [long, short] {
        queue.sandbox.tmux(&["kill-server"]);
    }
}
