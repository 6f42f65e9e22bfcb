use crate::support::*;

#[test]
fn failed_and_still_running_differ_in_words_and_exit_code() {
    let sandbox = Sandbox::new();
    let (failing, slow) = (sandbox.launch(&["exit 3"]), sandbox.launch(&["sleep 600"]));
    let failed = sandbox.run(&["wait", &failing]).exits(1).stdout;
    assert_has(&failed, "failed");
    assert_has(&failed, "exit code 3");
    assert_has(
        &sandbox.run(&["wait", &slow, "--timeout", "0.1"]).exits(124).stdout,
        "still running",
    );
    assert_eq!(
        sandbox.run(&["wait", &slow, "--timeout", "0", "--json"]).json()["result"],
        "timeout"
    );
    assert_eq!(
        sandbox.run(&["wait", &failing, "--timeout", "0", "--json"]).json()["result"],
        "exited"
    );
}

#[test]
fn several_jobs_are_awaited_all_or_any() {
    let sandbox = Sandbox::new();
    let (slow, quick) = (sandbox.launch(&[&sandbox.gate("end")]), sandbox.launch(&["true"]));
    let any = sandbox.run(&["wait", "--any", &slow, &quick, "--json"]).exits(0).json();
    assert_eq!([&any["jobs"][0]["status"], &any["jobs"][1]["status"]], ["running", "done"]);
    sandbox.run(&["wait", &slow, &quick, "--timeout", "0.1"]).exits(124);
    sandbox.open("end");
    sandbox.run(&["wait", &slow, &quick]).exits(0);
}

#[test]
fn a_pattern_matches_cleaned_text_old_and_new_and_unfinished() {
    let sandbox = Sandbox::new();
    let script = format!(
        r"printf '5%%\rport \e[1m80\e[0m\n'; {}; printf 'Name? '; sleep 600",
        sandbox.gate("ask")
    );
    let job = sandbox.launch(&[&script]);
    let mut later = sandbox.bg(&["wait", &job, "--pattern", r"\? $"]).start();
    assert_eq!(sandbox.printed(&job, r"(?<=^port )80$"), "port 80");
    sandbox.run(&["wait", &job, "--pattern", "port", "--timeout", "0"]).exits(0);
    sandbox.open("ask");
    assert_eq!((later.line().as_str(), later.exit_code()), ("Name? ", Some(0)));
}

#[test]
fn a_program_that_buffers_its_pipes_is_seen_at_once() {
    let sandbox = Sandbox::new();
    // Like Python, sed holds its output back unless that goes to a terminal.
    let job = sandbox.launch(&["(echo ready; sleep 600) | sed s/x/y/"]);
    assert_eq!(sandbox.printed(&job, "ready"), "ready");
}

#[test]
fn a_pattern_wait_ends_with_the_job() {
    let sandbox = Sandbox::new();
    let job = sandbox.launch(&["echo crash; exit 1"]);
    let reply = sandbox.run(&["wait", &job, "--pattern", "ready", "--json"]).exits(1).json();
    assert_eq!((reply["result"].as_str(), reply["line"].as_str()), (Some("exited"), None));
}

#[test]
fn a_parents_wait_is_interrupted_by_another_of_its_jobs_only() {
    let sandbox = Sandbox::new();
    sandbox.ended(&sandbox.launch(&["--parent", "p", "echo old news"]));
    let slow = sandbox.launch(&["--parent", "p", "sleep 600"]);
    sandbox.launch(&["--parent", "other", "true"]);
    sandbox.run(&["wait", &slow, "--parent", "p", "--timeout", "0.3"]).exits(124);

    let mut waiter = sandbox.bg(&["wait", &slow, "--parent", "p", "--json"]).start();
    until("a job that ends after the wait began interrupts it", || {
        sandbox.ended(&sandbox.launch(&["--parent", "p", "true"]));
        waiter.child.try_wait().unwrap().is_some()
    });
    let reply = waiter.json();
    assert_eq!([&reply["result"], &reply["jobs"][0]["status"]], ["interrupted", "running"]);
    assert_eq!(waiter.exit_code(), Some(1));
}

#[test]
fn a_slug_picks_the_one_live_job_else_the_newest_and_is_never_a_prefix() {
    let sandbox = Sandbox::new();
    let live = sandbox.launch(&["--name", "build", "sleep 600"]);
    let newest = sandbox.launch(&["--name", "build", "true"]);
    sandbox.ended(&newest);
    assert_eq!(sandbox.record("build")["name"], live);
    sandbox.run(&["kill", "build"]).ok();
    assert_eq!(sandbox.record("build")["name"], newest);
    sandbox.run(&["status", "buil"]).is(expect![[r#"
        exit 2
        err| error: no job named "buil"
        err| hint: did you mean "build"? `bg_list --all` shows all jobs
    "#]]);

    let twins = [(); 2].map(|()| sandbox.launch(&["--name", "build", "sleep 600"]));
    assert_has(
        &sandbox
            .run(&["kill", "build"])
            .is(expect![[r#"
        exit 2
        err| error: several live jobs are named "build": pi-bg-build-TIME, pi-bg-build-TIME
        err| hint: give the full name of the one you mean
    "#]])
            .stderr,
        &twins.join(", "),
    );
}

#[test]
fn with_no_parent_a_slug_means_this_directorys_job_else_anyones() {
    let sandbox = Sandbox::new();
    let here = sandbox.launch(&["--name", "build", "true"]);
    let there = sandbox.launch(&["--name", "build", "--cwd", "..", "sleep 600"]);
    sandbox.ended(&here);
    assert_eq!(sandbox.record("build")["name"], here);
    let from_elsewhere = sandbox.bg(&["status", "build", "--json"]).current_dir("/").run().json();
    assert_eq!(from_elsewhere["name"], there);
}
