//! The same cases for every agent. `docs/interop.md` has what they find.

use serde_json::json;

use super::Vendor;
use crate::support::*;

macro_rules! for_each_vendor {
    ($($vendor:ident),*; $cases:tt) => {$(for_each_vendor!($vendor $cases);)*};
    ($vendor:ident [$($case:ident),*]) => {
        mod $vendor {$(
            #[test]
            #[ignore = "needs other vendors' agents: run scripts/test-vendors"]
            fn $case() {
                let sandbox = super::Sandbox::new();
                super::$case(&sandbox, &super::Vendor::set_up(&sandbox, stringify!($vendor)));
            }
        )*}
    };
}

for_each_vendor!(pi, codex, claude, gemini, copilot, opencode; [
    works_under_the_guard_and_can_be_steered_and_resumed,
    in_a_worktree_it_cannot_change_the_checkout,
    reads_whatever_its_capability_and_does_no_more_than_that_allows,
    an_error_is_never_done_and_a_transient_one_is_got_over,
    stops_at_a_kill_or_a_limit_on_turns,
    is_told_and_then_stopped_if_it_repeats_a_call,
    is_interrupted_in_a_call_and_in_a_request_and_keeps_its_conversation,
    is_told_of_a_silent_call,
    is_taken_over_in_its_own_program
]);

fn works_under_the_guard_and_can_be_steered_and_resumed(sandbox: &Sandbox, vendor: &Vendor) {
    let Vendor { name, model } = vendor;
    sandbox.repo(&[]);
    let job = vendor.task(sandbox, &["--worktree", "THE TASK"]);
    let request = model.next();
    ["You are a background worker", "THE TASK"]
        .iter()
        .for_each(|told| assert_has(&request.heard(), told));
    vendor.shell(
        request,
        &format!("touch made; {}; git commit --allow-empty -m x", sandbox.gate("steered")),
    );
    until("its command runs", || sandbox.sh("ls .worktrees/*/made || true").ends_with("made"));
    sandbox.run(&["steer", &job, "STEERED"]).ok();
    sandbox.open("steered");
    let mut request = model.next();
    assert_eq!(
        request.heard().contains("STEERED"),
        ["pi", "codex", "claude"].contains(name),
        "a steer in mid-turn"
    );
    if !request.heard().contains("STEERED") {
        request.say("Made it.");
        request = model.next();
    }
    assert_has(&request.heard(), "STEERED");
    request.say("Steered.");
    let first = sandbox.ended(&job);
    assert_fields(
        &first,
        json!({"status": "done", "undelivered": null, "usage": {"tools": 1}, "changes": [{"status": "A", "path": "made"}]}),
    );
    assert_eq!(first["result"].as_str().unwrap().trim_start_matches("Made it.\n\n"), "Steered.");
    assert_eq!(sandbox.sh("git rev-list --all --count"), "1", "{}", sandbox.log(&job));

    let (other, mut last) = (
        match *name {
            "claude" => "haiku",
            "opencode" => "s/other",
            _ => "other",
        },
        job,
    );
    let usages = ["THE SECOND STEP", "THE THIRD STEP"].map(|step| {
        last = sandbox.task(&["--resume", &last, "--model", other, step]);
        // On a busy machine, the agent before it may have sent one more request as it ended.
        let request = std::iter::repeat_with(|| model.next()).find(|it| it.heard().contains(step)).unwrap();
        assert_has(&request.heard(), "Steered.");
        assert_has(&format!("{} {}", request.body["model"], request.body["path"]), other.trim_start_matches("s/"));
        request.say("Again.");
        let record = sandbox.ended(&last);
        assert_fields(&record, json!({"status": "done", "result": "Again.", "usage": {"input": 1000, "output": 100, "turns": 1}}));
        record["usage"]["cost"].as_f64().unwrap()
    });
    assert!((usages[0] - usages[1]).abs() < 1e-9, "{usages:?}");
    assert_eq!(usages[0] > 0.0, ["pi", "claude", "opencode"].contains(name), "a cost");
}

fn in_a_worktree_it_cannot_change_the_checkout(sandbox: &Sandbox, vendor: &Vendor) {
    sandbox.repo(&[("file", "committed")]);
    sandbox.write("file", "uncommitted");
    let before = sandbox.checkout();
    let job = vendor.task(sandbox, &["--base", "HEAD", "--name", "w", "go"]);
    let (checkout, request) = (sandbox.work.display(), vendor.model.next());
    assert_has(&request.heard(), &format!("You work in {checkout}/.worktrees/w,"));
    vendor.shell(request, &format!("touch made; cp made {checkout}/file"));
    vendor.create(vendor.model.next(), &format!("{checkout}/new"));
    let mut heard = String::new();
    let record = vendor.until_end(sandbox, &job, |request| {
        heard += &request.heard();
        request.say("ok");
    });
    let log = sandbox.log(&job);
    assert_eq!(sandbox.checkout(), before, "{log}");
    assert_eq!(record["changes"], json!([{"status": "A", "path": "made"}]), "{log}");
    assert_eq!(record["status"], "done", "{log}");
    // gemini refuses by itself, and does not say which file it was.
    let way_on = match vendor.name {
        "gemini" => format!("allowed workspace directories: {checkout}/.worktrees/w"),
        _ => format!("Use {checkout}/.worktrees/w/new instead"),
    };
    assert!(heard.contains(&way_on), "{log}");
}

fn reads_whatever_its_capability_and_does_no_more_than_that_allows(
    sandbox: &Sandbox,
    vendor: &Vendor,
) {
    let (model, path) = (&vendor.model, |name: &str| sandbox.work.join(name).display().to_string());
    sandbox.write("a", "BY A TOOL");
    sandbox.write("b", "BY THE SHELL");
    for (capability, edits, executes) in
        [("read-only", false, false), ("read-write", true, false), ("execute", false, true)]
    {
        sandbox.sh("rm -f edited touched");
        let launch =
            sandbox.run(&["task", "--backend", vendor.name, "--capability", capability, "go"]);
        assert!(!launch.stderr.contains("warning"), "{launch:?}");
        let job = launch.ok();
        vendor.read(model.next(), &path("a"));
        let request = model.next();
        assert_has(&request.heard(), "BY A TOOL");
        vendor.shell(request, "cat b");
        let request = model.next();
        // pi has tools for all of that, and so needs no shell.
        assert_eq!(request.heard().contains("BY THE SHELL"), executes || vendor.name != "pi");
        vendor.create(request, &path("edited"));
        vendor.shell(model.next(), "touch touched");
        let record = vendor.until_end(sandbox, &job, |request| request.say("ok"));
        let exists = |name| sandbox.work.join(name).exists();
        assert_eq!(
            (exists("edited"), exists("touched")),
            (edits, executes),
            "{capability}: {}",
            sandbox.log(&job)
        );
        // A refusal ends copilot's turn.
        assert_eq!(
            record["status"],
            if vendor.name == "copilot" && !executes { "failed" } else { "done" },
            "{}",
            sandbox.log(&job)
        );
    }
}

fn an_error_is_never_done_and_a_transient_one_is_got_over(sandbox: &Sandbox, vendor: &Vendor) {
    for status in [400, 401] {
        let record = vendor.until_end(sandbox, &vendor.task(sandbox, &["go"]), |request| {
            request.fail(status, "THE CAUSE")
        });
        assert_fields(&record, json!({"status": "failed", "attempts": 1, "result": null}));
        assert_has(
            &record["error"].to_string(),
            if status == 401 && vendor.name == "copilot" { "Authentication" } else { "THE CAUSE" },
        );
    }
    let mut statuses = [429, 500].into_iter();
    let record =
        vendor.until_end(sandbox, &vendor.task(sandbox, &["go"]), |request| {
            match statuses.next() {
                Some(status) => request.fail(status, "Busy"),
                None => request.say("At last."),
            }
        });
    assert_fields(&record, json!({"status": "done", "result": "At last."}));
}

fn stops_at_a_kill_or_a_limit_on_turns(sandbox: &Sandbox, vendor: &Vendor) {
    let (job, mark) = (vendor.task(sandbox, &["go"]), format!("sleep 600.{}", fastrand::u32(..)));
    vendor.shell(vendor.model.next(), &format!("exec {mark}"));
    let runs = || sandbox.command("pgrep").args(["-fx", &mark]).run().code == Some(0);
    until("its command runs", runs);
    assert_eq!(
        sandbox.run(&["kill", &job, "--json"]).exits(0).json()["jobs"][0]["status"],
        "killed"
    );
    assert!(!runs());

    let (job, mut turns) =
        (vendor.task(sandbox, &["--max-turns", "2", "--grace-turns", "0", "go"]), 0..);
    let record = vendor.until_end(sandbox, &job, |request| {
        vendor.shell(request, &format!("echo {}", turns.next().unwrap()))
    });
    assert_fields(&record, json!({"status": "partial", "usage": {"turns": 2}}));
}

fn is_told_and_then_stopped_if_it_repeats_a_call(sandbox: &Sandbox, vendor: &Vendor) {
    let (job, mut was_told) = (vendor.task(sandbox, &["go"]), false);
    let record = vendor.until_end(sandbox, &job, |request| {
        was_told |= request.heard().contains("You keep repeating the same call");
        vendor.shell(request, "cat missing")
    });
    assert!(was_told, "{}", sandbox.log(&job));
    assert_eq!(record["status"], "partial", "{record}\n{}", sandbox.log(&job));
    assert_has(&record["error"].to_string(), "repeating the same");
}

fn is_interrupted_in_a_call_and_in_a_request_and_keeps_its_conversation(
    sandbox: &Sandbox,
    vendor: &Vendor,
) {
    let job = vendor.task(sandbox, &["THE TASK"]);
    let mark = format!("sleep 600.{}", fastrand::u32(..));
    vendor.shell(vendor.model.next(), &format!("exec {mark}"));
    let runs = || sandbox.command("pgrep").args(["-fx", &mark]).run().code == Some(0);
    until("its command runs", runs);
    until("the call shows", || sandbox.record(&job)["tool_call"].is_object());
    let mut open = Vec::new();
    for steer in ["IN A CALL", "IN A REQUEST"] {
        sandbox.run(&["steer", "--now", &job, steer]).ok();
        let mut requests = std::iter::repeat_with(|| vendor.model.next());
        let request = requests.find(|it| it.heard().contains(steer)).unwrap();
        assert_has(&request.heard(), "THE TASK");
        assert!(!runs());
        open.push(request);
    }
    let last = open.pop().unwrap();
    assert_has(&last.heard(), "IN A CALL");
    last.say("Done.");
    assert_fields(
        &sandbox.ended(&job),
        json!({"status": "done", "result": "Done.", "attempts": 1}),
    );
}

fn is_told_of_a_silent_call(sandbox: &Sandbox, vendor: &Vendor) {
    sandbox.configure(json!({"tool_silence": "3s"}));
    let job = vendor.task(sandbox, &["THE TASK"]);
    vendor.shell(vendor.model.next(), "sleep 600");
    // Some agents ask their model again while a call still runs.
    let mut unanswered = Vec::new();
    let told = loop {
        match vendor.model.next() {
            request if request.heard().contains("printed nothing for 3s") => break request,
            request => unanswered.push(request),
        }
    };
    told.say("Gave up.");
    assert_fields(&sandbox.ended(&job), json!({"status": "done", "result": "Gave up."}));
}

fn is_taken_over_in_its_own_program(sandbox: &Sandbox, vendor: &Vendor) {
    let job = vendor.task(sandbox, &["THE TASK"]);
    vendor.shell(vendor.model.next(), "true");
    let _thinking = vendor.model.next();
    let screen = Screen::open(sandbox, &format!("read; pi-bg takeover {job}"));
    screen.tmux(&["resize-window", "-x", "120", "-y", "60"]);
    screen.press("Enter");
    screen.shows("THE TASK");
    assert_eq!(sandbox.record(&job)["condition"], "paused");
}
