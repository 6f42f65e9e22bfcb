use crate::support::*;

fn two_jobs(sandbox: &Sandbox) -> [String; 2] {
    let failed =
        sandbox.launch(&["--name", "unit-tests", r"printf 'a\n\e[2J\e]0;x\a3 failed\n'; exit 3"]);
    sandbox.ended(&failed);
    let running =
        sandbox.launch(&["--name", "dev", "--parent", "p", "printf '字%.0s' {1..200}; sleep 600"]);
    sandbox.printed(&running, "字{200}");
    [running, failed]
}

#[test]
fn list_is_aligned_plain_and_newest_first_in_a_pipe() {
    let sandbox = Sandbox::new();
    two_jobs(&sandbox);
    let list = sandbox.run(&["list"]).ok();
    let [title, first, second] = list.lines().collect::<Vec<_>>()[..] else { panic!("{list}") };
    assert!(
        first.starts_with("dev ") && second.starts_with("unit-tests ") && !list.contains('\x1b')
    );
    assert_eq!([first.find("running"), second.find("failed (3)")], [title.find("STATUS"); 2]);
    assert_eq!([first.find('字'), second.find("3 failed")], [title.find("LAST OUTPUT"); 2]);
}

#[test]
fn list_is_coloured_and_fits_on_a_terminal() {
    let sandbox = Sandbox::new();
    two_jobs(&sandbox);
    let screen = Screen::open(&sandbox, "bg_list");
    screen.shows("[exit 0]");
    let coloured = screen.tmux(&["capture-pane", "-p", "-e"]);
    assert_has(&coloured, "\x1b[31mfailed (3)");
    assert_eq!(screen.tmux(&["capture-pane", "-p"]).lines().count(), 4, "{coloured}");
}

#[test]
fn list_filters_by_liveness_and_parent() {
    let sandbox = Sandbox::new();
    two_jobs(&sandbox);
    let count = |args: &[&str], session| {
        let list = sandbox.bg(&["list", "--json"]).args(args).env("PI_SESSION_ID", session).run();
        list.json().as_array().unwrap().len()
    };
    assert_eq!(
        [count(&[], ""), count(&["--running"], ""), count(&["--parent", "q"], "p")],
        [2, 1, 0]
    );
    assert_eq!([count(&[], "p"), count(&["--all"], "p")], [1, 2]);
}

#[test]
fn status_shows_the_facts_and_clean_last_output() {
    let sandbox = Sandbox::new();
    let [running, failed] = two_jobs(&sandbox);
    let status = sandbox.run(&["status", &failed, "--lines", "1"]).ok();
    assert!(status.starts_with("unit-tests  failed (3)  "), "{status}");
    assert_has(&status, &format!("full name  {failed}\n"));
    assert_has(&status, &format!("directory  {}\n", sandbox.work.display()));
    assert!(status.ends_with("the log has the rest ---\n3 failed"), "{status}");
    assert_eq!(sandbox.record(&running)["output_bytes"], 600);
}

#[test]
fn bash_completes_the_verbs_and_the_bg_commands() {
    let sandbox = Sandbox::new();
    let script = r#"source <(pi-bg completions bash)
        try() { COMP_WORDS=("$@"); COMP_CWORD=1; $(complete -p $1 | grep -o '_[^ ]*' | head -1) $1 $2 $1; echo $COMPREPLY; }
        try pi-bg resta; try bg_wait --patt"#;
    assert_eq!(sandbox.command("bash").args(["-c", script]).run().ok(), "restart\n--pattern");
}
