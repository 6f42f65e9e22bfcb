//! Everyday requests take one call each, made of nothing but what the tool's definition lists.

use serde_json::{Value, json};

use crate::support::model::Request;
use crate::support::pi::{Pi, set_up};
use crate::support::*;

#[track_caller]
fn call_as_defined(request: Request, tool: &str, args: Value) {
    let tools = request.body["tools"].as_array().unwrap();
    let definition = tools.iter().find(|it| it["function"]["name"] == tool).unwrap();
    for key in args.as_object().unwrap().keys() {
        assert!(definition["function"]["parameters"]["properties"][key].is_object(), "{key}");
    }
    request.call(tool, args);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_five_everyday_requests_take_one_call_each() {
    let (sandbox, model) = set_up();
    sandbox.repo(&[]);
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let server = json!({"command": "echo rea'dy'; sleep 600", "name": "web", "notify_on": "ready"});
    call_as_defined(model.parent(), "bg_bash", server);

    let fix = json!({"task": "Fix it.", "name": "fix", "check": ["test -e fixed"], "land": true});
    call_as_defined(model.next_hearing("printed a matching line"), "bg_loop", fix);
    model.worker("Fix it.").bash("touch fixed");
    model.worker("Fix it.").say("Fixed.");
    let landed = model.next_hearing("Committed to main");
    assert_eq!(sandbox.sh("git log --format=%s; ls"), "Fix it\nfirst\nfixed");

    let night = json!({"task": "Go on.", "name": "night", "check": ["false"], "max_cost": 5});
    call_as_defined(landed, "bg_loop", night);
    let started = model.parent();
    assert_has(&started.news(), "at $5.00");
    let working = model.worker("Go on.");

    call_as_defined(started, "bg_list", json!({}));
    let listed = model.parent();
    assert!(listed.news().starts_with("2 running, 1 done.\nnight  running"), "{}", listed.news());

    call_as_defined(
        listed,
        "bg_steer",
        json!({"name": "night", "message": "Update the docs too."}),
    );
    assert_has(&model.parent().news(), "Delivered");
    working.bash("true");
    assert_has(&model.worker("Go on.").news(), "Update the docs too.");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn one_call_works_through_a_checklist() {
    let (sandbox, model) = set_up();
    sandbox.repo(&[("TODO.md", "- [ ] Add a file\n")]);
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let backlog = json!({"each": ["TODO.md"], "check": ["true"], "land": true, "max_cost": 20});
    call_as_defined(model.parent(), "bg_loop", backlog);
    model.worker("Add a file").bash("touch file");
    model.worker("Add a file").say("Added.");
    model.next_hearing("is done after");
    assert_eq!(sandbox.sh("git show HEAD:TODO.md; ls"), "- [x] Add a file\nTODO.md\nfile");
}
