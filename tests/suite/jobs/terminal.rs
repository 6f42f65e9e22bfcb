//! The job's terminal, and the pane that a person attaches to.

use rustix::process::Signal;

use crate::support::*;

const ASK: &str = r#"read -p "Name? " name && echo "hello $name""#;

#[test]
fn output_is_a_terminal_unless_no_tty_and_input_is_one_only_if_interactive() {
    let sandbox = Sandbox::new();
    let script = "for fd in 0 1 2; do [ -t $fd ] && echo -n $fd; done; (: </dev/tty) 2>/dev/null && echo -n tty; :";
    let streams = |flags: &[&str]| sandbox.bg(&["bash", "--wait", script]).args(flags).run().ok();
    assert_eq!(
        [streams(&[]), streams(&["--no-tty"]), streams(&["--interactive"])],
        ["12", "", "012tty"]
    );
}

#[test]
fn prompts_watch_modes_pagers_and_editors_end_instead_of_hanging() {
    let sandbox = Sandbox::new();
    sandbox.run(&["bash", "--wait", ASK]).exits(1);
    sandbox.run(&["bash", "--wait", "read answer < /dev/tty"]).exits(1);
    sandbox.run(&["bash", "--wait", "if [ -t 0 ]; then sleep 600; fi"]).exits(0);
    let git = "git init -q; git config user.name a; git config user.email a@example.com
               git config core.pager 'sleep 600'; git config core.editor 'sleep 600;:'
               git commit -q --allow-empty -m first && git commit --allow-empty --amend && git log";
    assert_has(&sandbox.run(&["bash", "--wait", git]).ok(), "first");
}

#[test]
fn steer_answers_a_prompt_with_text_that_stays_text() {
    let sandbox = Sandbox::new();
    let job = sandbox.launch(&["--interactive", ASK]);
    sandbox.printed(&job, r"Name\?");
    sandbox.run(&["steer", &job, "\x03"]).is(expect![[r#"
        exit 2
        err| error: the text has a control character
        err| hint: only text is typed; to press keys, use `pi-bg attach read-p-name`
    "#]]);
    sandbox.run(&["steer", &job, &"x".repeat(5000)]).is(expect![[r#"
        exit 2
        err| error: the job's terminal takes 4095 bytes a line
        err| hint: send shorter lines, or put the text in a file
    "#]]);
    sandbox.run(&["steer", &job, "-n C-c $(id) ü;"]).ok();
    assert_eq!(sandbox.printed(&job, "^hello.*;"), "hello -n C-c $(id) ü;");
    sandbox.ended(&job);
    sandbox.run(&["steer", &job, "late"]).is(expect![[r#"
        exit 2
        err| error: read-p-name has ended (done)
        err| hint: `pi-bg restart read-p-name` runs it again
    "#]]);
    sandbox.run(&["steer", &sandbox.launch(&["sleep 600"]), "x"]).is(expect![[r#"
        exit 2
        err| error: sleep-600 takes no input
        err| hint: only a job started as interactive does
    "#]]);
}

#[test]
fn a_person_attaches_from_inside_another_tmux_answers_and_detaches() {
    let sandbox = Sandbox::new();
    let job = sandbox.launch(&[
        "--name",
        "ask",
        "--interactive",
        // tmux may put off the resize for a moment.
        &format!("{ASK}; until stty size | grep '23 80'; do sleep 0.05; done; sleep 600"),
    ]);
    let screen = Screen::open(&sandbox, "pi-bg attach ask");
    screen.shows("Name?");
    assert_has(screen.shows("detach: C-b C-b d").lines().last().unwrap(), &job);
    screen.enter("Ada");
    screen.shows("hello Ada");
    screen.shows("23 80");
    screen.press("C-b");
    screen.press("d");
    screen.shows("[exit 0]");
    assert_eq!(sandbox.record(&job)["status"], "running");
}

#[test]
fn ctrl_c_in_the_pane_kills_the_job() {
    let sandbox = Sandbox::new();
    for flags in [&[][..], &["--interactive"]] {
        let job = sandbox.launch(&[flags, &["sleep 600"]].concat());
        sandbox.tmux(&["send-keys", "-t", &job, "C-z", "C-\\", "C-s", "C-c"]).ok();
        assert_eq!(sandbox.ended(&job)["error"], "Ctrl-C in its pane");
    }
}

#[test]
fn the_pane_lingers_with_the_result_and_then_attach_points_to_the_log() {
    let sandbox = Sandbox::new();
    let job = sandbox.bg(&["bash", "seq 500000"]).env("PI_BG_LINGER", "600").run().ok();
    sandbox.ended(&job);
    let screen = Screen::open(&sandbox, &format!("pi-bg attach {job}"));
    assert_has(&screen.shows("is done"), "499999\n500000\n");
    screen.press("C-c");
    screen.shows("[exit 0]");
    sandbox.run(&["attach", &job]).is(expect![[r#"
        exit 1
        err| error: the pane of seq-500000 is gone; the job is done
        err| hint: `pi-bg logs seq-500000` shows its output
    "#]]);
}

#[test]
fn a_frozen_pane_does_not_hold_up_the_job() {
    let sandbox = Sandbox::new();
    let job = sandbox.launch(&[&format!("{}; seq 1000000", sandbox.gate("go"))]);
    let server = sandbox.tmux(&["display", "-p", "#{pid}"]).ok().parse().unwrap();
    signal(server, Signal::STOP);
    sandbox.open("go");
    let waited = sandbox.run(&["wait", &job, "--timeout", "50"]);
    signal(server, Signal::CONT);
    waited.ok();
    assert_eq!(sandbox.log(&job).lines().count(), 1_000_000);
}
