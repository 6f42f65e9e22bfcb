//! The keys that do something to a job.

use serde_json::json;

use super::{UI, open, running};
use crate::support::*;

#[test]
fn stop_asks_first_and_the_dashboard_goes_on_while_it_takes_its_time() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"kill_grace": 600}));
    let script = format!("trap 'echo termed' TERM; echo ready; {}", sandbox.gate("go"));
    let job = sandbox.launch(&["--name", "stubborn", &script]);
    sandbox.printed(&job, "ready");
    let screen = open(&sandbox);
    screen.paste("xy");
    screen.on("x", "Stop stubborn? [y/N]");
    assert!(!screen.on("Enter", "q quit").contains("Stopping"));

    screen.press("x");
    screen.on("y", "Stopping stubborn…");
    screen.on("?", "fold or unfold");
    screen.on("q", "q quit");
    sandbox.printed(&job, "^termed");
    sandbox.open("go");
    screen.shows(&format!("{job} was killed"));
    screen.row(&["■ stubborn", "killed"]);
    screen.on("x", "stubborn has already ended");
}

#[test]
fn a_restart_keeps_the_parent_and_is_selected() {
    let sandbox = Sandbox::new();
    let old = running(&sandbox, "server", &["--parent", "theirs"], "echo files: $(ulimit -n)");
    let screen = Screen::open(&sandbox, &format!("ulimit -Sn 200; PI_SESSION_ID=mine {UI}"));
    screen.selects("server");
    screen.on("r", "Stop server and run it again? [y/N]");
    screen.on("y", "Started pi-bg-server-");
    screen.shows("1 running · 1 killed");
    screen.row(&["› ● server", "files: 200"]);
    assert_fields(&sandbox.records()[0], json!({"parent": "theirs", "status": "running"}));
    assert_eq!(sandbox.record(&old)["error"], "restarted");
}

#[test]
fn quitting_lets_a_restart_finish() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"kill_grace": 600}));
    let script = format!("trap '' TERM; echo ready; {}", sandbox.gate("go"));
    sandbox.printed(&sandbox.launch(&[&script]), "ready");
    let screen = open(&sandbox);
    screen.press("r");
    screen.on("y", "Restarting");
    screen.on("q", "Finishing what you started");
    sandbox.open("go");
    assert_has(&screen.shows("[exit 0]"), "Started pi-bg-");
    assert_eq!(sandbox.records().len(), 2);
}

#[test]
fn steering_types_a_line_into_a_job_that_takes_one() {
    let sandbox = Sandbox::new();
    running(&sandbox, "deaf", &[], ":");
    running(&sandbox, "ask", &["--interactive"], r#"read name; echo "hello $name.""#);
    let screen = open(&sandbox);
    screen.on("s", "steer ask:");
    screen.on("q", "steer ask: q");
    screen.on("Escape", "s steer");
    screen.press("s");
    screen.paste("da\nLovelace\n");
    screen.press("Home");
    screen.on("A", "steer ask: Ada Lovelace");
    screen.on("Enter", "Delivered to pi-bg-ask-");
    screen.shows("hello Ada Lovelace.");
    screen.press("Down");
    screen.on("s", "takes no input");
}

#[test]
fn a_worktree_is_viewed_applied_and_discarded() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("file", "old\n")]);
    let script = format!(r"{}; printf 'new\033[2J\n' > file", sandbox.gate("go"));
    sandbox.launch(&["--name", "fix", "--worktree", &script]);
    let screen = open(&sandbox);
    screen.on("A", "is still running in that worktree");
    sandbox.open("go");
    screen.row(&["✓ fix", "± 1 file"]);
    screen.row(&["worktree", "agent/fix · M file"]);
    screen.on("d", "+new");
    screen.shows("-old");
    screen.on("A", "Apply the work of fix to");
    screen.on("n", "A apply");
    assert_eq!(sandbox.read("file"), "old\n");
    screen.press("A");
    screen.on("y", "Applied to");
    assert_eq!(sandbox.read("file"), "new\x1b[2J\n");

    screen.on("D", "Discard the worktree of fix and the branch agent/fix? [y/N]");
    screen.on("y", "git branch recovered");
    screen.row(&["worktree", "discarded"]);
    assert_eq!(sandbox.branches(), "main");
}

#[test]
fn a_worktree_that_is_discarded_elsewhere_shows_as_gone() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let job = sandbox.launch(&["--worktree", "touch new"]);
    sandbox.wrapper_gone(&job);
    let screen = open(&sandbox);
    screen.shows("D discard");
    sandbox.run(&["worktree", "discard", &job]).ok();
    screen.row(&["worktree", "discarded"]);
    screen.on("D", "error:");
}

fn attach_and_come_back(sandbox: &Sandbox, prefix: &str, status_line: &str) {
    let script = format!(r#"read -p "Name? " name; echo "hello $name"; {}"#, sandbox.gate("go"));
    let job = sandbox.launch(&["--name", "ask", "--interactive", &script]);
    let screen = Screen::open(sandbox, &format!("{prefix} {UI}"));
    screen.selects("ask");
    screen.on("a", status_line);
    screen.enter("quax");
    screen.shows("hello quax");
    screen.press("C-b");
    screen.on("d", "› ● ask");

    screen.on("a", status_line);
    sandbox.open("go");
    screen.shows("› ✓ ask");
    sandbox.wrapper_gone(&job);
    screen.on("a", "is gone; the job is done");
    assert_eq!(screen.on("q", "[exit 0]").trim(), "[exit 0]");
}

#[test]
fn attach_comes_back_on_a_plain_terminal() {
    attach_and_come_back(&Sandbox::new(), "env -u TMUX TERM=xterm", "detach: C-b d");
}

#[test]
fn attach_comes_back_inside_another_tmux() {
    attach_and_come_back(&Sandbox::new(), "", "detach: C-b C-b d");
}

#[test]
fn attach_comes_back_inside_the_tmux_that_has_the_jobs() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"tmux_socket": "screen"}));
    let job = running(&sandbox, "server", &[], "echo up");
    let screen = open(&sandbox);
    let pane = screen.tmux(&["display", "-p", "#{pane_id}"]);
    let shows = |text| {
        until(text, || screen.tmux(&["capture-pane", "-p", "-t", &pane]).contains(text));
    };
    screen.press("a");
    shows("detach: C-b C-b d");
    screen.tmux(&["send-keys", "-t", &pane, "C-b", "d"]);
    shows("› ● server");
    assert_eq!(sandbox.record(&job)["status"], "running");
}
