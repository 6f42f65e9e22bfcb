use super::{IDLE, View};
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
