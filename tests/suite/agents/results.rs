use serde_json::json;

use crate::support::pi::with_model;
use crate::support::{assert_fields, assert_has};

const SCHEMA: &str = "\u{feff}{\r\n\"required\": [\"count\"],\r\n\"properties\": {\"count\": {\"type\": \"integer\"}}}";

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_answer_that_does_not_fit_the_schema_gets_one_chance() {
    let (sandbox, model) = with_model();
    sandbox.write("schema.json", SCHEMA);
    let attempt = |second_answer: &str| {
        let job = sandbox.task(&["--output-schema", "schema.json", "count"]);
        let request = model.next();
        assert_has(&request.system(), r#""required":["count"]"#);
        request.say("There are three.");
        let request = model.next();
        assert_has(&request.news(), "not JSON");
        request.say(second_answer);
        let record = sandbox.ended(&job);
        assert_eq!(record["result"], second_answer);
        record
    };
    let mended = attempt("Sorry:\n```json\n{\"count\": 3}\n```");
    assert_fields(&mended, json!({"status": "done", "result_json": {"count": 3}}));

    let unmended = attempt(r#"{"count": "three"}"#);
    assert_fields(&unmended, json!({"status": "partial", "result_json": null}));
    assert_has(unmended["error"].as_str().unwrap(), r#"/count: "three" is not of type "integer""#);
    assert!(model.is_idle());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_long_answer_is_cut_in_the_notice_and_whole_in_the_record() {
    let (sandbox, model) = with_model();
    let watch = sandbox.watch("me");
    let job = sandbox.task(&["--parent", "me", "go"]);
    let answer = format!("FIRST\n{}LAST", "a line of the report\n".repeat(5000));
    model.next().say(&answer);
    let text = watch.json()["text"].as_str().unwrap().to_owned();
    assert!(text.len() <= 50_000 && text.lines().count() <= 2000);
    for part in ["FIRST", "The rest is cut", &format!("{job}.log")] {
        assert_has(&text, part);
    }
    assert!(sandbox.record(&job)["result"] == answer.as_str());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn cost_is_summed_by_parent() {
    let (sandbox, model) = with_model();
    for parent in ["a", "b", "b"] {
        let job = sandbox.task(&["--parent", parent, "go"]);
        model.next().say("ok");
        sandbox.ended(&job);
    }
    let table = sandbox.run(&["cost"]).ok();
    let rows: Vec<_> =
        table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows[1..], ["b 2 2 220 $0.50", "a 1 1 110 $0.25", "total 3 3 330 $0.75"]);
    let own = sandbox.run(&["cost", "--parent", "a", "--json"]).json();
    assert_fields(&own, json!({"total": {"jobs": 1, "usage": {"input": 100, "cost": 0.25}}}));
}
