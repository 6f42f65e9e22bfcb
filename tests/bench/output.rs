//! Jobs that print a great deal.

use std::fs;

use crate::support::Run;
use crate::{compare_in, time, warm};

const FLOOD: &str =
    "yes 'a line of ordinary length, as a compiler or a test runner prints it' | head -c 200000000";

pub fn measure() {
    let sandbox = warm();
    let ours = |flags: &[&str]| {
        let took = time(sandbox.bg(&["bash", "--wait", "--json", FLOOD]).args(flags));
        sandbox.run(&["clean", "--all"]).ok();
        took
    };
    let cat = || {
        let took = time(sandbox.command("bash").args(["-c", &format!("{FLOOD} | cat > file")]));
        fs::remove_file(sandbox.work.join("file")).unwrap();
        took
    };
    compare_in(7, "200 MB of output, --no-tty", 1.3, || ours(&["--no-tty"]), ("cat > file", cat));
    let in_pane = format!("{FLOOD}; tmux -L pi-bg wait-for -S over");
    let bare =
        ["-L", "pi-bg", "new-session", "-d", "bash", "-c", &in_pane, ";", "wait-for", "over"];
    compare_in(
        3,
        "200 MB of output on a terminal",
        0.6,
        || ours(&[]),
        ("a bare pane", || time(sandbox.command("tmux").args(bare))),
    );

    let logs = [
        ("a short log", "echo hi"),
        ("a 1 GB log", "yes 'an ordinary line of a log' | head -c 1000000000"),
        ("a 100 MB line", "head -c 100000000 /dev/zero | tr '\\0' x"),
    ];
    for (title, script) in logs {
        let job = sandbox.launch(&["--no-tty", script]);
        sandbox.ended(&job);
        let peaks = ["status", "wait --pattern nowhere --no-must-match", "logs"].map(|verb| {
            let script = format!("command time -f %M pi-bg {verb} {job} 2>&1 > /dev/null");
            format!(
                "{} {} KB",
                &verb[..verb.find(' ').unwrap_or(verb.len())],
                sandbox.command("bash").args(["-c", &script]).run().ok()
            )
        });
        println!("{:36} {}", format!("peak memory with {title}"), peaks.join(", "));
        sandbox.run(&["clean", "--all"]).ok();
    }
}
