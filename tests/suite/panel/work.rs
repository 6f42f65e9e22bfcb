use super::{IDLE, View};
use crate::support::assert_count;
use crate::support::pi::set_up;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_jobs_work_can_be_shown_applied_and_discarded() {
    let (sandbox, model) = set_up();
    sandbox.repo(&[]);
    let view = View::open(&sandbox, "");
    for name in ["good", "bad"] {
        sandbox.launch(&[
            "--parent",
            "s",
            "--worktree",
            "--name",
            name,
            &format!("echo LINE > {name}"),
        ]);
        model.next_hearing(&format!("A {name}")).say(&format!("Saw {name}."));
        view.idle_after(&format!("Saw {name}."));
    }
    view.shows(IDLE);
    view.press("Down");
    view.shows("d diff · a apply · x discard");
    view.press("d");
    view.shows("+LINE");
    view.press("Escape");
    for (key, question, answer) in
        [("a", "apply the work of good", "Applied to"), ("x", "discard the work of bad", "Removed")]
    {
        view.shows("↑↓ select");
        view.press(key);
        view.shows(question);
        view.press(key);
        view.shows(answer);
        view.press("Down");
    }
    view.until("nothing is left to land", |screen| !screen.contains('±'));
    assert_eq!((sandbox.sh("ls"), sandbox.branches()), ("good".into(), "agent/good main".into()));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn from_the_diff_a_comment_continues_the_agent_and_its_work_is_merged() {
    let (sandbox, model) = set_up();
    sandbox.repo(&[]);
    let view = View::open(&sandbox, "");
    sandbox.task(&["--parent", "s", "--worktree", "--name", "fix", "Fix it."]);
    model.worker("Fix it.").bash("echo FIRST > code");
    model.worker("Fix it.").say("Fixed.");
    model.next_hearing("Fixed.").say("Seen one.");
    view.idle_after("Seen one.");
    view.press("Down");
    view.shows("d diff");
    view.press("d");
    view.shows("+FIRST");
    view.press("s");
    view.shows("enter send");
    view.enter("Add the docs.");
    view.shows("goes on where it had ended");
    model.worker("Add the docs.").bash("echo SECOND > docs");
    model.worker("Add the docs.").say("Added.");
    model.next_hearing("Added.").say("Seen two.");
    view.idle_after("Seen two.");

    view.line(&["›", "fix", "± 2 files"]);
    view.press("d");
    view.shows("+FIRST");
    view.press("c");
    view.shows("fix since the last steer");
    assert!(view.hides("+FIRST").contains("+SECOND"));
    view.press("m");
    view.shows("Press m again to merge the work of fix");
    view.press("m");
    view.until("nothing is left to land", |screen| {
        !screen.contains('±') && screen.contains("Seen two.")
    });
    assert_eq!(sandbox.sh("git ls-tree --name-only HEAD"), "code\ndocs");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn work_that_waits_to_be_landed_is_there_when_the_session_is_reopened() {
    let (sandbox, _model) = set_up();
    sandbox.repo(&[]);
    for (parent, name) in [("other", "theirs"), ("s", "landed"), ("s", "waiting")] {
        let job = sandbox.launch(&["--parent", parent, "--worktree", "--name", name, "date > new"]);
        sandbox.ended(&job);
        sandbox.run(&["ack", "--parent", parent, &format!("{job}.finished")]).ok();
    }
    sandbox.run(&["worktree", "apply", "landed"]).ok();
    assert_eq!(sandbox.pending(), [""; 0]);
    let view = View::open(&sandbox, "");
    view.line(&["waiting", "±"]);
    assert_count(&view.hides("theirs"), "landed", 0);
    sandbox.run(&["worktree", "discard", "waiting"]).ok();
    view.until("nothing is left to land", |screen| !screen.contains('±'));
}
