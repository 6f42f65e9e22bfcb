//! What a long history costs: 90,000 jobs from days ago, and 10,000 from last night.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::support::{Run, Sandbox, Screen};
use crate::{NO_TARGET, compare, compare_in, plant, proc_sum, time, warm};

pub fn measure() {
    let (full, short) = (warm(), warm());
    plant(&full, 90_000, 48);
    plant(&full, 10_000, 8);
    for sandbox in [&full, &short] {
        (0..48).for_each(|_| drop(sandbox.ended(&sandbox.launch(&["--parent", "p", "true"]))));
        // As the hourly retention does, this takes the planted records into the journal.
        time(&mut sandbox.bg(&["clean", "--older-than", "30d"]));
    }
    let commands: [(&[&str], _); 4] = [
        (&["list", "--running"], 2.0),
        (&["list", "-n", "50"], 2.0),
        (&["list", "--parent", "p"], 2.0),
        (&["summary"], NO_TARGET),
    ];
    for (args, target) in commands {
        let title = format!("{}, 100,000 records", args.join(" "));
        let ours = || time(&mut full.bg(args));
        compare_in(31, &title, target, ours, ("50 records", || time(&mut short.bg(args))));
    }
    compare_in(
        11,
        "the dashboard's first paint",
        2.0,
        || dashboard(&full).1,
        ("50 records", || dashboard(&short).1),
    );
    let [ours, theirs] = [&full, &short].map(at_rest);
    println!(
        "Its private KB, and its CPU milliseconds in 5 s: {ours:?}; with 50 records, {theirs:?}"
    );
    let cycle = |sandbox: &Sandbox| {
        time(&mut sandbox.bg(&["bash", "true"])) + time(&mut sandbox.bg(&["wait", "true"]))
    };
    compare(
        "launch and wait, 100,000 records",
        1.2,
        || cycle(&full),
        ("50 records", || cycle(&short)),
    );
}

fn dashboard(sandbox: &Sandbox) -> (Screen<'_>, Duration) {
    sandbox.command("tmux").args(["-L", "screen", "kill-server"]).run();
    sleep(crate::SETTLE);
    let began = Instant::now();
    let screen = Screen::open(sandbox, "sh -c 'echo $$ > pids; exec pi-bg ui'");
    screen.shows("1 running");
    (screen, began.elapsed())
}

fn at_rest(sandbox: &Sandbox) -> (u64, u64) {
    let (_screen, pid) = (dashboard(sandbox), sandbox.pids(1)[0].to_string());
    let cpu = || {
        fs::read_to_string(format!("/proc/{pid}/schedstat"))
            .unwrap()
            .split(' ')
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    let before = cpu();
    sleep(Duration::from_secs(5));
    (proc_sum(&pid, "smaps_rollup", "Private_"), (cpu() - before) / 1_000_000)
}
