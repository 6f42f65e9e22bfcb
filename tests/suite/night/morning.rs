//! Looking at many jobs at once.

use std::fs;

use serde_json::json;

use crate::support::*;

fn slugs(sandbox: &Sandbox, flags: &[&str]) -> String {
    let jobs = sandbox.bg(&["list", "--json"]).args(flags).run().json();
    jobs.as_array()
        .unwrap()
        .iter()
        .map(|job| job["slug"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn the_summary_puts_what_needs_the_person_first_and_fits_a_screen() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("a", "1\n")]);
    sandbox.run(&["summary"]).is(expect![[r#"
        exit 0
        out| Nothing needs you.
        out| In the last 24h: no jobs.
    "#]]);
    sandbox.ended(&sandbox.launch(&["--name", "edit", "--worktree", "echo 2 > a"]));
    sandbox.ended(&sandbox.launch(&[
        "--name",
        "build",
        "echo 'a.c:1:2: error: no x'; seq 99; exit 2",
    ]));
    sandbox.run(&["summary"]).is(expect![[r#"
        exit 0
        out| Failures
        out|   build: exit code 2: a.c:1:2: error: no x
        out|     pi-bg status build
        out| Work to land
        out|   edit: 1 file, 2 lines
        out|     pi-bg worktree diff edit
        out| In the last 24h: 1 done, 1 failed.
    "#]]);
    Screen::open(&sandbox, "pi-bg ui").shows("1 to land");
    (0..25).for_each(|_| drop(sandbox.ended(&sandbox.launch(&["false"]))));
    let summary = sandbox.run(&["summary"]).ok();
    assert!(
        summary.lines().count() <= 24 && summary.contains("of 26") && summary.contains("edit: "),
        "{summary}"
    );
}

#[test]
fn the_summary_fills_a_tall_terminal_with_this_project_first_and_entries_can_be_dismissed() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let trace =
        r#"printf '%s\n' 'Traceback (most recent call last):' '  File "a.py"' "KeyError: 'id'""#;
    sandbox.ended(&sandbox.launch(&["--name", "python", &format!("{trace}; exit 1")]));
    for number in 0..11 {
        sandbox.ended(&sandbox.launch(&["--name", &format!("own{number}"), "false"]));
    }
    sandbox.ended(&sandbox.launch(&["--name", "work", "--worktree", "touch new"]));
    sandbox.ended(&sandbox.launch(&["--name", "other", "--cwd", "../tmp", "false"]));
    let low = sandbox.run(&["summary"]).ok();
    assert!(!low.contains("other") && low.contains("more did not fit"), "{low}");

    let screen = Screen::open(&sandbox, "read; pi-bg summary");
    screen.tmux(&["resize-window", "-x", "100", "-y", "50"]);
    until("the terminal has grown", || {
        let tty = screen.tmux(&["display", "-p", "#{pane_tty}"]);
        sandbox.sh(&format!("stty size < {tty}")) == "50 100"
    });
    screen.press("Enter");
    let tall = screen.shows("[exit 0]");
    let (here, elsewhere) = tall.split_once("Failures in other projects").unwrap();
    assert_count(here, "pi-bg status", 12);
    assert_has(here, "python: exit code 1: KeyError: 'id'");
    assert_has(elsewhere, &format!("in {}/tmp", sandbox.home.display()));

    sandbox.launch(&["--name", "live", "sleep 600"]);
    let dismiss = |jobs: &[&str]| sandbox.bg(&["dismiss"]).args(jobs).run();
    all_are(
        [dismiss(&["own0", "live"]), dismiss(&["python", "work"])],
        expect![[r#"
            exit 2
            err| error: live is still running
            err| hint: only an ended job can be dismissed; answer it, or kill it
            exit 0
            out| Dismissed python.
            out| Dismissed work. Its work stays, and `pi-bg worktree list` shows it.
        "#]],
    );
    let all = sandbox.run(&["summary", "--json"]).json();
    assert_eq!((all["failures"].as_array().unwrap().len(), &all["to_land"]), (12, &json!([])));
    assert_has(&sandbox.run(&["worktree", "list"]).ok(), "work");
}

#[test]
fn a_list_can_be_narrowed_also_over_records_that_no_journal_has() {
    let sandbox = Sandbox::new();
    sandbox.launch(&["--name", "live", "sleep 600"]);
    [("bad", "false"), ("good", "true")].iter().for_each(|(name, script)| {
        sandbox.wrapper_gone(&sandbox.launch(&["--name", name, script]))
    });
    let mut old = sandbox.record("good");
    for n in 0..300 {
        (old["name"], old["slug"], old["started_at"], old["completed_at"]) =
            (format!("pi-bg-old-{n}").into(), "old".into(), n.into(), n.into());
        fs::write(sandbox.state().join(format!("pi-bg-old-{n}.json")), old.to_string()).unwrap();
    }
    assert_eq!(slugs(&sandbox, &["-n", "2"]), "good bad");
    assert_eq!(slugs(&sandbox, &["-n", "5"]), "good bad live old old");
    assert_eq!(slugs(&sandbox, &["--since", "1h"]), "good bad live");
    assert_eq!(slugs(&sandbox, &["--status", "failed,running"]), "bad live");
    assert_eq!(slugs(&sandbox, &["--status", "done", "-n", "2"]), "good old");
}

#[test]
fn a_short_list_reads_few_records_however_many_share_one_time() {
    let sandbox = Sandbox::new();
    let mut record = sandbox.ended(&sandbox.launch(&["--name", "same", "true"]));
    sandbox.wrapper_gone("same");
    let path = |number| sandbox.state().join(format!("pi-bg-same-{number}.json"));
    for number in 100..400 {
        record["name"] = format!("pi-bg-same-{number}").into();
        sandbox.write(path(number), record.to_string());
    }
    sandbox.run(&["clean", "--older-than", "30d"]).ok();
    // Reading this one would print a warning.
    sandbox.write(path(200), "damaged");
    let list = sandbox.run(&["list", "-n", "50", "--json"]);
    assert_eq!(list.json().as_array().unwrap().len(), 50);
    assert_eq!(list.stderr, "");
}

#[test]
fn grep_and_plain_logs_see_clean_lines() {
    let sandbox = Sandbox::new();
    sandbox.ended(&sandbox.launch(&[
        "--name",
        "a",
        r"printf '\e[31mer\e[0mror one\n5%%\r99%%\nlast error'",
    ]));
    let calls: [&[&str]; 4] =
        [&["grep", "error"], &["grep", "5%", "a"], &["logs", "--plain", "a"], &["grep", "("]];
    all_are(
        calls.map(|args| sandbox.run(args)),
        expect![[r#"
            exit 0
            out| a: error one
            out| a: last error
            exit 1
            exit 0
            out| error one
            out| 99%
            out| last error
            exit 2
            err| error: `(` is not a valid regular expression: Parsing error at position 1: Opening parenthesis without closing parenthesis
            err| hint: to match one of ( ) [ ] { } . * + ? | ^ $ \ itself, put a \ before it
        "#]],
    );
}

#[test]
fn restart_takes_several_jobs_or_a_new_command() {
    let sandbox = Sandbox::new();
    sandbox.ended(&sandbox.launch(&["--name", "a", "test -e fixed"]));
    sandbox.ended(&sandbox.launch(&["--name", "b", "--after", "a", "true"]));
    sandbox.write("fixed", "");
    assert_eq!(sandbox.run(&["restart", "a", "b"]).ok().lines().count(), 2);
    assert_eq!(sandbox.ended("b")["status"], "done");
    assert_eq!(sandbox.run(&["restart", "a", "--wait", "--command", "echo other"]).ok(), "other");
}

#[test]
fn under_json_an_error_is_json_too() {
    let sandbox = Sandbox::new();
    all_are(
        [["status", "--json", "nothing"], ["list", "--json", "--bogus"]]
            .map(|args| sandbox.run(&args)),
        expect![[r#"
            exit 2
            out| {"error":{"message":"no job named \"nothing\"","hint":"`bg_list --all` shows all jobs","exit_code":2}}
            err| error: no job named "nothing"
            err| hint: `bg_list --all` shows all jobs
            exit 2
            out| {"error":{"message":"unexpected argument '--bogus' found","hint":null,"exit_code":2}}
            err| error: unexpected argument '--bogus' found
            err|
            err| Usage: pi-bg list --json
            err|
            err| For more information, try '--help'.
        "#]],
    );
}

#[test]
#[ignore = "needs zsh and fish: run scripts/test"]
fn job_names_complete_in_each_shell() {
    let sandbox = Sandbox::new();
    sandbox.launch(&["--name", "marmalade", "sleep 600"]);
    let zsh = "autoload -U compinit; compinit -u; source <(pi-bg completions zsh)";
    let shells = [
        ("bash --norc", "source <(pi-bg completions bash)"),
        ("zsh -f", zsh),
        ("fish -N", "pi-bg completions fish | source"),
    ];
    for (shell, load) in shells {
        sandbox.write("load", format!("{load}; echo is loaded"));
        let screen = Screen::open(&sandbox, shell);
        screen.enter("source ./load");
        screen.shows("is loaded");
        screen.press("pi-bg logs marm");
        screen.press("Tab");
        screen.shows("logs marmalade");
    }
}

#[test]
fn the_state_can_be_moved() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"state_dir": "~/elsewhere"}));
    let job = sandbox.launch(&["bg_bash --wait 'echo inner'"]);
    assert_eq!(sandbox.printed(&job, "inner"), "inner");
    sandbox.ended(&job);
    assert!(
        sandbox.home.join(format!("elsewhere/{job}.json")).exists() && !sandbox.state().exists()
    );
}

#[test]
fn clean_reports_conversations_and_saved_work_and_removes_them_when_asked() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[("a", "1\n")]);
    sandbox.wrapper_gone(&sandbox.launch(&["--name", "edit", "--worktree", "echo 2 > a"]));
    sandbox.run(&["worktree", "discard", "edit"]).ok();
    sandbox.sh("cd ~/.pi/agent/bg-tasks; mkdir -p sessions; echo {} > sessions/old.jsonl; touch -t 202001010000 sessions/old.jsonl");
    all_are(
        [&["clean"][..], &["clean", "--conversations", "--saved"], &["clean"]]
            .map(|args| sandbox.run(args)),
        expect![[r#"
            exit 0
            out| Removed 0 jobs.
            out| Kept 1 job that ended recently; --all removes those too.
            out| Kept 1 old conversation (3 B); --conversations removes those.
            out| Kept 1 saved work item (0 B); --saved removes those.
            exit 0
            out| Removed 0 jobs.
            out| Kept 1 job that ended recently; --all removes those too.
            out| Removed 1 old conversation (3 B).
            out| Removed 1 saved work item (0 B).
            exit 0
            out| Removed 0 jobs.
            out| Kept 1 job that ended recently; --all removes those too.
        "#]],
    );
    assert_eq!(sandbox.sh("git for-each-ref refs/pi-bg; ls ~/.pi/agent/bg-tasks/sessions"), "");
}
