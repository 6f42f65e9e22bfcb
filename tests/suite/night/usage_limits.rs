//! An agent whose provider has no more to give.

use serde_json::json;

use crate::support::pi::with_model;
use crate::support::*;

fn limit_until(seconds_from_now: u64) -> String {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    format!("usage limit reached|{}", now + seconds_from_now)
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn it_gives_up_its_slot_until_the_reset_and_uses_no_resume() {
    let (sandbox, model) = with_model();
    sandbox.configure(json!({"limit_wait": "1h", "max_agents": 1, "max_resumes": 0}));
    let [patient, brief, hopeless] =
        ["patient", "brief", "hopeless"].map(|prompt| sandbox.task(&[prompt]));
    model.worker("patient").fail(403, &limit_until(3000));
    model.worker("brief").fail(403, &limit_until(1));
    model.worker("hopeless").fail(403, &limit_until(7200));
    model.worker("brief").say("ok");
    assert_eq!(
        [&brief, &hopeless].map(|job| sandbox.ended(job)["status"].clone()),
        ["done", "failed"]
    );
    assert_eq!(sandbox.record(&patient)["condition"], "usage_limit");
    assert_has(&sandbox.run(&["status", &patient]).ok(), "when its usage limit resets");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn with_no_credit_it_moves_on_to_the_fallback_model() {
    let (sandbox, model) = with_model();
    let job = sandbox.task(&["--fallback-model", "large", "go"]);
    model.next().fail(402, "Insufficient credits");
    let request = model.next();
    assert_eq!(request.body["model"], "large");
    request.say("ok");
    assert_eq!(sandbox.ended(&job)["status"], "done");
}
