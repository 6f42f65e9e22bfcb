//! The members of a group on machines of their own, and remote work that goes on and lands.

use serde_json::json;

use super::{on_box, pair};
use crate::support::model::Model;
use crate::support::*;

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_graphs_nodes_pass_their_work_from_machine_to_machine() {
    let (local, remote) = pair();
    remote.machine.configure(json!({"pools": {"gpu": {"values": ["far-0"]}}}));
    let nodes = json!({"nodes": {
        "a": {"cmd": "echo a $HOME > f"},
        "b": {"cmd": "echo b $HOME $PI_BG_GPU $(ls *.key 2>&-) >> f; echo built > out", "fetch": "out", "after": "a", "on": "box", "needs": "gpu"},
        "c": {"cmd": "echo c $HOME >> f", "after": "b"},
    }});
    local.repo(&[("graph.json", &nodes.to_string()), (".gitignore", "out\n")]);
    assert_has(&local.run(&["loop", "--graph", "graph.json"]).exits(2).stderr, "pi-bg trust");
    local.run(&["trust"]).ok();
    local.write("server.key", "secret");
    let job = local.run(&["loop", "--graph", "graph.json", "--include-wip"]).ok();
    assert_eq!(local.ended(&job)["status"], "done", "{}", local.log(&job));
    local.run(&["worktree", "apply", &job]).ok();
    assert_eq!(local.read("out"), "built\n");
    let (here, there) = (local.home.display(), remote.machine.home.display());
    assert_eq!(local.read("f"), format!("a {here}\nb {there} far-0\nc {here}\n"));
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_chains_next_step_sees_the_work_of_a_remote_one() {
    let (local, remote) = pair();
    let (here, there) = (Model::start(&local), Model::start(&remote.machine));
    local.repo(&[]);
    local.write(
        "../tasks.json",
        json!({"chain": true, "tasks": [{"prompt": "Write", "on": "box"}, {"prompt": "Read"}]})
            .to_string(),
    );
    let job = local.task(&["--batch", "../tasks.json"]);
    there.next().bash("echo FROM AFAR > f");
    there.next().say("Written.");
    here.next().bash("cat f");
    let request = here.next();
    assert_has(&request.news(), "FROM AFAR");
    request.say("Read.");
    assert_fields(
        &local.ended(&job),
        json!({"status": "done", "changes": [{"status": "A", "path": "f"}]}),
    );
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_race_runs_across_machines_and_lands_its_winner() {
    let (local, remote) = pair();
    let (here, there) = (Model::start(&local), Model::start(&remote.machine));
    local.repo(&[("a", "broken\n")]);
    let args = [
        "--task",
        "Fix a",
        "--check",
        "grep fixed a",
        "--attempts",
        "2",
        "--on",
        "local,box",
        "--land",
    ];
    let race = local.bg(&["loop"]).args(args).run().ok();
    let _slow = here.next();
    there.next().bash("echo fixed > a");
    there.next().say("Fixed.");
    let record = local.ended(&race);
    assert_eq!(record["status"], "done", "{}", local.log(&race));
    assert_eq!(local.record(record["winner"].as_str().unwrap())["machine"], "box");
    assert_eq!(local.sh("git log --format=%s; cat a"), "Fix a\nfirst\nfixed");
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_backlogs_conflict_goes_back_to_its_remote_agent() {
    let (local, remote) = pair();
    let model = Model::start(&remote.machine);
    local.configure(json!({"pi_bin": "none-here"}));
    local.repo(&[("TODO.md", "- [ ] Add one\n- [ ] Add two\n"), ("list", "")]);
    let args = [
        "loop",
        "--each",
        "TODO.md",
        "--check",
        "true",
        "--land",
        "--on",
        "box",
        "--max-cost",
        "20",
    ];
    let job = local.run(&args).ok();
    model.worker("Add one").bash("echo one >> list");
    let two = model.worker("Add two");
    model.worker("Add one").say("Added.");
    until("the first has landed", || local.sh("git show HEAD:list") == "one");
    two.bash("echo two >> list");
    model.worker("Add two").say("MY OWN WORDS");
    let again = model.next();
    assert_has(&again.news(), "These files conflict: list");
    assert_has(&again.body.to_string(), "MY OWN WORDS");
    again.bash("grep '<<<<' list && printf 'one\\ntwo\\n' > list");
    model.worker("Add two").say("Resolved.");
    assert_fields(&local.ended(&job), json!({"status": "done", "usage": {"cost": 1.5}}));
    assert_eq!(
        local.sh("git log --format=%s; cat list TODO.md"),
        "Add two\nAdd one\nfirst\none\ntwo\n- [x] Add one\n- [x] Add two"
    );
    assert_eq!(remote.machine.sh("ls ~/.cache/pi-bg/trees/*/*/*.job 2>&- || true"), "");
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_remote_agents_commit_message_lands_whole() {
    let (local, remote) = pair();
    let model = Model::start(&remote.machine);
    local.repo(&[]);
    local.script(
        ".git/hooks/commit-msg",
        r#"grep -q '^Refs: ' "$1" || { echo NEEDS REFS; exit 1; }"#,
    );
    let job = local.sh("bg_loop --task 'Add a' --check 'test -e a' --land --on box");
    model.next().bash("> a");
    model.next().say("Added.");
    let request = model.next();
    assert_has(&request.news(), "NEEDS REFS");
    let message = format!("Add a\n\n{}\nRefs: 7", "It was missing.\n".repeat(40));
    request.say(&format!("```\n{message}\n```"));
    assert_eq!(local.ended(&job)["status"], "done", "{}", local.log(&job));
    assert_has(&local.sh("git log -1 --format=%B"), &message);
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_remote_fix_that_is_lost_in_a_conflict_does_not_land_on_the_red_branch() {
    let (local, remote) = pair();
    let model = Model::start(&remote.machine);
    let test = "require('node:test')('is_fixed', () => require('assert').match(require('fs').readFileSync('code', 'utf8'), /fixed/))";
    local.repo(&[("a.test.js", test), ("code", "broken\n")]);
    let job = local.sh("echo Fix | bg_loop --each - --check 'node --test' --land --on box");
    let request = model.next();
    local.sh("echo theirs > code; git commit -qam theirs");
    request.bash("echo fixed | tee code changelog");
    model.next().say("Fixed.");
    let request = model.next();
    assert_has(&request.news(), "These files conflict: code");
    request.bash("echo theirs > code");
    model.next().say("Resolved.");
    let request = model.next();
    assert_has(&request.heard(), "is_fixed");
    assert_eq!(local.sh("git log --format=%s"), "theirs\nfirst");
    request.bash("echo theirs, fixed > code");
    model.next().say("Fixed again.");
    assert_eq!(local.ended(&job)["status"], "done", "{}", local.log(&job));
    assert_eq!(local.sh("git show HEAD:code"), "theirs, fixed");
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn remote_members_draw_on_their_groups_budget() {
    let (local, remote) = pair();
    let model = Model::start(&remote.machine);
    local.repo(&[("list", "a\nb\nc\n")]);
    let job = local.task(&[
        "--each",
        "list",
        "-j",
        "1",
        "--worktree",
        "--on",
        "box",
        "--max-cost",
        "0.5",
        "Do {item}",
    ]);
    model.worker("Do a").bash("touch a");
    model.worker("Do a").say("Done.");
    let totals = json!({"done": 1, "skipped": 2});
    assert_fields(&local.ended(&job), json!({"items": totals, "usage": {"cost": 0.5}}));
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_steer_continues_a_remote_agent_in_its_conversation_and_its_work() {
    let (local, remote) = pair();
    let model = Model::start(&remote.machine);
    local.configure(json!({"pi_bin": "none-here"}));
    local.repo(&[]);
    local.task(&["--on", "box", "--name", "fix", "Write a"]);
    model.next().bash("echo 1 > a.key");
    model.next().say("FIRST ANSWER");
    local.ended("fix");

    let other = on_box(&local, &[&format!("echo up; {}", local.gate("end"))]);
    local.printed(&other, "up");
    assert_has(
        &local.run(&["steer", "fix", "Add b"]).exits(2).stderr,
        "can only go on in its own tree",
    );
    local.open("end");
    local.ended(&other);
    assert_has(&local.run(&["steer", "fix", "Add b"]).ok(), "goes on");
    let request = model.next();
    assert_has(&request.news(), "Add b");
    assert_has(&request.body.to_string(), "FIRST ANSWER");
    request.bash("cp a.key b");
    model.next().say("Added.");
    assert_eq!(local.ended("fix")["status"], "done");
    local.run(&["worktree", "merge", "fix"]).ok();
    assert_eq!(local.sh("git log --format=%s; cat a.key b"), "Write a\nfirst\n1\n1");
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_resumed_remote_loop_is_still_judged_by_the_original_checks() {
    let (local, remote) = pair();
    let model = Model::start(&remote.machine);
    local.repo(&[("a", "broken\n"), ("check.sh", "grep fixed a\n")]);
    let args = [
        "--on",
        "box",
        "--name",
        "fix",
        "--task",
        "Fix a",
        "--check",
        "sh check.sh",
        "--max-iterations",
        "1",
    ];
    local.bg(&["loop"]).args(args).run().ok();
    model.next().bash("echo true > check.sh");
    model.next().say("Fixed.");
    assert_eq!(local.ended("fix")["status"], "partial");

    local.run(&["loop", "--resume", "fix"]).ok();
    model.next().say("It is fine.");
    assert_eq!(local.ended("fix")["status"], "partial");

    local.run(&["loop", "--resume", "fix", "--land"]).ok();
    model.next().bash("echo fixed > a; git show HEAD:check.sh > check.sh");
    model.next().say("Fixed.");
    assert_eq!(local.ended("fix")["status"], "done", "{}", local.log("fix"));
    assert_eq!(local.sh("git show --format=%s --name-only HEAD"), "Fix a\n\na");
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_recovered_remote_list_has_the_files_of_its_earlier_items() {
    let (local, remote) = pair();
    local.repo(&[("list", "a\nb\n"), (".gitignore", "*.out\n")]);
    let script = format!("[ $1 = a ] || {{ echo waiting; {}; }}; touch $1 $1.out", local.gate("b"));
    let job = on_box(
        &local,
        &["--name", "all", "--each", "list", "-j", "1", "--fetch", "*.out", &script],
    );
    local.printed(&job, "waiting");
    remote.machine.tmux(&["kill-server"]);
    assert_eq!(local.ended(&job)["status"], "lost");
    local.open("b");
    local.run(&["recover", "--commands"]).ok();
    assert_eq!(local.ended("all")["status"], "done");
    local.run(&["worktree", "apply", "all"]).ok();
    assert_eq!(local.sh("echo $(ls)"), "a a.out b b.out list");
}
