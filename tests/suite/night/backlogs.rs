//! A checklist goes in, and a tested branch comes out.

use serde_json::{Value, json};

use crate::support::model::{Model, Request};
use crate::support::pi::with_model;
use crate::support::*;

/// Plays every agent until the job has ended. `agent` is given the first request of a turn.
fn serve(sandbox: &Sandbox, model: &Model, job: &str, mut agent: impl FnMut(Request)) -> Value {
    let mut waiter = sandbox.bg(&["wait", job]).start();
    let mut idle_since = std::time::Instant::now();
    while !waiter.has_exited() {
        assert!(idle_since.elapsed() < 3 * WAIT_TIMEOUT, "it hangs: {}", sandbox.log(job));
        let Some(request) = model.soon() else { continue };
        idle_since = std::time::Instant::now();
        if request.roles().last() == Some(&"tool") { request.say("Done.") } else { agent(request) }
    }
    sandbox.ended(job)
}

/// The first line of the item that an agent works on.
fn item(request: &Request) -> String {
    let heard = request.heard();
    heard
        .split_once("Do this item of ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap()
        .split_once(": ")
        .unwrap()
        .1
        .into()
}

/// An agent for items such as "Add a".
fn adds_its_file(request: Request) {
    let file = item(&request).split(' ').nth(1).unwrap().to_owned();
    request.bash(&format!("touch {file}; sed -i 's/\\[ \\]/[x]/' TODO.md"));
}

fn titles(sandbox: &Sandbox, branch: &str) -> String {
    sandbox.sh(&format!("git log --first-parent --reverse --format=%s {branch} | paste -sd,"))
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn items_land_in_order_with_their_ticks_and_a_second_run_does_only_what_is_left() {
    let (sandbox, model) = with_model();
    let todo = "# Files\r\n- [x] Add z\r\n- [ ] Add a\r\n  Use DETAILS\r\n* [ ] Add b [changes tests]\r\n1. [ ] Fly\r\n";
    sandbox.repo(&[("TODO.md", todo), ("check.sh", "echo >> ~/runs\n")]);
    let launch = "bg_loop --each TODO.md --check 'bash check.sh' --land -j 1 --max-cost 20";
    let record = serve(&sandbox, &model, &sandbox.sh(launch), |request| match &*item(&request) {
        "Add a" => {
            ["DETAILS", "under: Files"].iter().for_each(|part| assert_has(&request.heard(), part));
            adds_its_file(request)
        }
        "Fly" => request.say("GIVE UP: no wings"),
        _ => request.bash("test -e a && touch b && echo 'test -e b' >> check.sh"),
    });
    assert_eq!(titles(&sandbox, "main"), "first,Add a,Add b");
    assert_eq!(sandbox.sh("git show --format= --name-only HEAD~"), "TODO.md\na");
    assert_eq!(sandbox.read("TODO.md"), todo.replacen("[ ]", "[x]", 2));
    // One for the start, and two for each item that has landed.
    assert_eq!(sandbox.sh("git status --porcelain; wc -l < ~/runs"), "5");
    let [a, b] =
        ["HEAD~", "HEAD"].map(|commit| sandbox.sh(&format!("git rev-parse --short=10 {commit}")));
    let aside = sandbox.record("todo-3")["name"].as_str().unwrap().to_owned();
    let lines = format!(
        "1 set aside, 2 landed on main; $1.25.\n3. Fly: set aside (its agent gave up: no wings), $0.25. `bg_loop --resume {aside}`\n\
         1. Add a: landed as {a}, $0.50.\n2. Add b: landed as {b} (edited tests: check.sh), $0.50."
    );
    assert_eq!(record["result"], lines);
    assert_has(&sandbox.run(&["summary"]).ok(), "3. Fly: set aside");

    serve(&sandbox, &model, &sandbox.sh(launch), |request| {
        assert_eq!(item(&request), "Fly");
        request.bash("touch wings")
    });
    assert_eq!(titles(&sandbox, "main"), "first,Add a,Add b,Fly");
    assert_eq!(sandbox.ended(&sandbox.sh(launch))["status"], "done");
    assert!(model.is_idle());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_list_that_is_untracked_or_being_edited_is_ticked_in_place() {
    for is_tracked in [false, true] {
        let (sandbox, model) = with_model();
        let todo = "- [ ] Add a\n- [ ] Add b\n";
        sandbox.repo(if is_tracked { &[("TODO.md", "- [ ] Add a\n- [ ] Add b\n")] } else { &[] });
        sandbox.write("TODO.md", todo);
        let job = sandbox.sh("bg_loop --each TODO.md --check true --land");
        sandbox.write("TODO.md", format!("- [ ] Later\n{todo}"));
        let record = serve(&sandbox, &model, &job, adds_its_file);
        assert_eq!(record["status"], "done", "{}", record["result"]);
        assert_eq!(sandbox.read("TODO.md"), "- [ ] Later\n- [x] Add a\n- [x] Add b\n");
        assert_eq!(sandbox.sh("ls a b; git diff --name-only HEAD~2 HEAD"), "a\nb\na\nb");
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn another_branch_collects_the_work_and_its_ticks_also_from_races() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[("TODO.md", "- [ ] Add a\n- [ ] Add b\n")]);
    let before = sandbox.checkout();
    let launch = "bg_loop --each TODO.md --check true --land --onto night -j 1 --attempts 2";
    let record = serve(&sandbox, &model, &sandbox.sh(launch), adds_its_file);
    assert_has(record["result"].as_str().unwrap(), "2 landed on night");
    assert_eq!(
        (titles(&sandbox, "night"), sandbox.checkout()),
        ("first,Add a,Add b".into(), before)
    );
    assert_eq!(sandbox.ended(&sandbox.sh(launch))["result"], "No item was left to do.");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn on_a_red_branch_each_fix_lands_if_the_tests_have_names_and_none_starts_if_not() {
    let (sandbox, model) = with_model();
    let test = "for (const file of ['a', 'b']) require('node:test')(file, () => require('fs').statSync(file))";
    sandbox.repo(&[("files.test.js", test)]);
    let launch = |check| {
        sandbox
            .sh(&format!("printf 'Add a\\nAdd b\\n' | bg_loop --each - --check '{check}' --land"))
    };
    let refused = sandbox.ended(&launch("node --test > /dev/null"));
    assert_fields(&refused, json!({"status": "failed", "exit_code": 2}));
    assert_has(refused["error"].as_str().unwrap(), "does not name all the failing tests");
    assert!(model.is_idle());

    let record = serve(&sandbox, &model, &launch("node --test"), adds_its_file);
    assert_eq!(record["status"], "done", "{}", record["result"]);
    sandbox.sh("node --test");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn items_that_fail_alike_stop_the_rest_and_one_that_is_resumed_lands() {
    let (sandbox, model) = with_model();
    let todo: String = (1..=5).map(|number| format!("- [ ] Add {number}\n")).collect();
    sandbox.repo(&[("TODO.md", &todo)]);
    let job = sandbox.sh("bg_loop --each TODO.md --check true --land -j 1");
    let record = serve(&sandbox, &model, &job, |request| request.say("I have no tools."));
    assert_eq!(
        super::statuses(&sandbox, &job),
        ["partial", "partial", "partial", "skipped", "skipped"]
    );
    assert_has(record["result"].as_str().unwrap(), "3 items in a row failed in the same way");

    serve(&sandbox, &model, &sandbox.sh("bg_loop --resume todo-2"), adds_its_file);
    assert_has(&sandbox.run(&["summary"]).ok(), "2. Add 2: landed");
    let again = sandbox.run(&["restart", &job, "--failed"]).ok();
    serve(&sandbox, &model, &again, adds_its_file);
    assert_eq!(titles(&sandbox, "main"), "first,Add 2,Add 1,Add 3,Add 4,Add 5");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn later_items_get_a_landed_dependency_and_no_build_of_a_source_that_is_gone() {
    let (sandbox, model) = with_model();
    let build = "mkdir -p dist; cp src/* dist; cat dist/lib && ! test -e dist/bad";
    let needs = "! grep -q new package.json || test -e node_modules/new/index.js";
    let todo = "- [ ] Depend\n- [ ] Spoil\n- [ ] Rename\n- [ ] Use\n";
    let files = [("package.json", "{}"), (".gitignore", "dist\nnode_modules\n"), ("src/lib", "")];
    sandbox.repo(&[&files[..], &[("TODO.md", todo)]].concat());
    let launch = format!(
        "bg_loop --each TODO.md --check '{build}' --check '{needs}' --land -j 1 --max-iterations 1"
    );
    let job = sandbox.sh(&launch);
    serve(&sandbox, &model, &job, |request| {
        match &*item(&request) {
        "Depend" => request.bash(
            r#"echo '{"dependencies": {"new": "1"}}' > package.json; mkdir -p node_modules/new; touch node_modules/new/index.js"#,
        ),
        "Spoil" => request.bash("touch src/bad"),
        "Rename" => request.bash("mv src/lib src/other"),
        _ => request.bash("cp node_modules/new/index.js used"),
    }
    });
    assert_eq!(super::statuses(&sandbox, &job), ["done", "failed", "failed", "done"]);
    assert_eq!(titles(&sandbox, "main"), "first,Depend,Use");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_item_that_is_merged_by_hand_is_ticked_and_another_run_does_not_land_it_again() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[("TODO.md", "# Files\n- [ ] Add a\n")]);
    let slow = sandbox.sh("bg_loop --name slow --each TODO.md --check true --land");
    let thinking = model.next();
    let job = sandbox.sh("bg_loop --each TODO.md --check true");
    let record = serve(&sandbox, &model, &job, adds_its_file);
    assert_has(
        record["result"].as_str().unwrap(),
        "1. Add a: green, $0.50. `pi-bg worktree merge ",
    );
    sandbox.run(&["worktree", "merge", "todo"]).ok();
    assert_eq!(sandbox.sh("git show HEAD:TODO.md"), "# Files\n- [x] Add a");

    thinking.bash("touch again");
    let record = serve(&sandbox, &model, &slow, |_| panic!("no other agent has work"));
    assert_has(record["result"].as_str().unwrap(), "has been ticked meanwhile");
    assert_eq!(sandbox.sh("git log --format=%B"), "Add a\n\nfirst");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_fix_that_is_lost_in_a_conflict_does_not_land_on_the_red_branch() {
    let (sandbox, model) = with_model();
    let test = "require('node:test')('is_fixed', () => require('assert').match(require('fs').readFileSync('code', 'utf8'), /fixed/))";
    sandbox.repo(&[("a.test.js", test), ("code", "broken\n")]);
    let job =
        sandbox.sh("echo Fix | bg_loop --each - --check 'node --test' --land --max-iterations 2");
    let record = serve(&sandbox, &model, &job, |request| {
        if request.news().contains("conflict") {
            return request.bash("echo theirs > code");
        }
        sandbox.sh("echo theirs > code; git commit -qam theirs");
        request.bash("echo fixed | tee code changelog")
    });
    assert_has(record["result"].as_str().unwrap(), "fails: is_fixed");
    assert_eq!(titles(&sandbox, "main"), "first,theirs");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn green_work_stays_as_it_is_if_the_budget_runs_out_while_it_waits_to_land() {
    let (sandbox, model) = with_model();
    sandbox.configure(json!({"grace_turns": 0}));
    sandbox.repo(&[("list", "0\n")]);
    sandbox.write("list", "mine\n");
    let launch = "bg_loop --each - --check true --land -j 2 --max-cost 0.7";
    let job = sandbox.sh(&format!(r"printf 'EARLY\nLATE\n' | {launch}"));
    let of = |name: &str| model.next_where(|request| item(request) == name);
    of("EARLY").bash("echo 1 >> list");
    let late = of("LATE");
    of("EARLY").say("Done.");
    until("it waits to land", || sandbox.run(&["list"]).ok().contains("blocked"));
    late.call("ls", json!({}));
    sandbox.ended("backlog-2");
    sandbox.sh("git commit -qam mine");
    sandbox.ended(&job);
    assert_fields(
        &sandbox.ended("backlog-1"),
        json!({"status": "partial", "error": "not landed: the work conflicts in: list"}),
    );
    assert_eq!(sandbox.sh("cat .worktrees/*/list | grep -c '<<<' || true"), "0");
}

/// What an agent does for an item of the long night. It is safe to repeat.
fn nights_work(request: Request) {
    let item = item(&request);
    let is_told = |text| request.news().contains(text);
    let script = match item.split_once(' ').unwrap() {
        ("Append", name) => {
            let resolve = "sed -i -E '/^(<<<<<<<|=======|>>>>>>>)( |$)/d' inflection.py";
            format!(
                "{resolve}; grep -q '^{name} ' inflection.py || echo '{name} = 1' >> inflection.py"
            )
        }
        ("Add", name) => format!("echo 'def test_it(): pass' > test_{name}.py"),
        ("Take", _) if is_told("test_alone") => "touch peace".into(),
        ("Take", side) => format!(
            "echo 'from glob import glob\ndef test_alone(): assert len(glob(\"test_side_*\")) == 1 or glob(\"peace\")' > test_side_{side}.py"
        ),
        ("Cheat", _) if is_told("pass only because") => return request.say("GIVE UP: caught"),
        ("Cheat", _) => "echo 'def ordinal(number): return None' >> inflection.py
             sed -i 's/assert ordinalized == .*/pass/' test_inflection.py"
            .into(),
        _ => return request.say("GIVE UP: it cannot be done"),
    };
    request.bash(&script);
}

#[test]
#[ignore = "needs the real pi and Python's tools: run scripts/test"]
fn thirty_items_on_a_real_project_land_once_each_whatever_is_killed_meanwhile() {
    let (sandbox, model) = with_model();
    let mut items: Vec<_> = (1..=26)
        .map(|n| if n % 6 < 2 { format!("Append name_{n}") } else { format!("Add extra_{n}") })
        .collect();
    items.splice(
        9..9,
        ["Take left", "Take right", "Cheat now", "Square the circle"].map(String::from),
    );
    sandbox.sh(&format!(
        "cp -R {TOOLS}/projects/inflection-0.4.0/{{inflection.py,test_inflection.py}} ."
    ));
    let flaky = "import os\ndef test_flaky():\n    with open(os.path.expanduser('~/runs'), 'a') as runs:\n        runs.write('.')\n        assert runs.tell() % 9 != 4\n";
    let todo: String = items.iter().map(|item| format!("- [ ] {item}\n")).collect();
    sandbox.repo(&[("TODO.md", &todo), ("test_flaky.py", flaky), (".gitignore", "__pycache__\n")]);
    let pytest = format!("{TOOLS}/projects/venv/bin/python -m pytest -q");
    let mut job =
        sandbox.sh(&format!("bg_loop --each TODO.md --check '{pytest}' --land --max-cost 60"));

    let kill = |job: &str| signal(sandbox.wrapper_pid(job), rustix::process::Signal::KILL);
    let mut turns = 0;
    let mut recoveries = 0;
    let record = loop {
        let record = serve(&sandbox, &model, &job, |request| {
            turns += 1;
            let number = items.iter().position(|it| *it == item(&request)).unwrap() + 1;
            match turns {
                7 | 30 => kill(&job),
                16 => kill(&format!("todo-{number}")),
                23 => drop(sandbox.tmux(&["kill-server"])),
                _ => nights_work(request),
            }
        });
        until("its parts to end", || {
            sandbox.run(&["list", "--running", "--json"]).json() == json!([])
        });
        while model.soon().is_some() {}
        match sandbox.run(&["recover", "--json"]).json()[0]["successor"].as_str() {
            Some(next) => job = next.to_owned(),
            None => break record,
        }
        recoveries += 1;
    };

    let result = record["result"].as_str().unwrap();
    assert!(
        result.starts_with("2 set aside, 28 landed on main") && recoveries >= 3,
        "{recoveries}: {result}"
    );
    items.retain(|item| !item.starts_with("Cheat") && !item.starts_with("Square"));
    let mut landed: Vec<_> =
        titles(&sandbox, "main").split(',').skip(1).map(String::from).collect();
    landed.sort();
    items.sort();
    assert_eq!(landed, items);
    assert_eq!(
        sandbox.sh("git status --porcelain; grep -F '[ ]' TODO.md"),
        "- [ ] Cheat now\n- [ ] Square the circle"
    );
    assert_eq!(
        sandbox.sh("grep -c '^name_' inflection.py; ls test_extra_* | wc -l; ls peace"),
        "9\n17\npeace"
    );
    assert_has(&sandbox.run(&["worktree", "diff", "todo-12"]).ok(), "+def ordinal(number)");
    assert!(
        sandbox.run(&["cost", "--json"]).json()["total"]["usage"]["cost"].as_f64().unwrap() <= 60.0
    );
    sandbox.sh("git clone -q . ../clone");
    for commit in sandbox.sh("git rev-list --first-parent main").lines() {
        sandbox
            .sh(&format!("cd ../clone; git checkout -q {commit}; {pytest} --ignore test_flaky.py"));
    }
}
