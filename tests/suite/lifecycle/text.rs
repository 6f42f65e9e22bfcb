use serde_json::json;

use crate::support::*;

#[test]
fn a_name_in_any_script_finds_its_own_job_and_no_other() {
    let sandbox = Sandbox::new();
    let names = ["日本語", "ビルド1", "テスト1", "café", "cafè", "c++", "c#", "🚀"];
    let jobs = names.map(|name| sandbox.launch(&["--name", name, "sleep 600"]));
    for (name, job) in names.iter().zip(&jobs) {
        assert_fields(&sandbox.record(name), json!({"name": job, "label": name}));
    }
}

#[test]
fn a_command_and_its_output_cannot_reorder_a_list_or_close_a_notices_frame() {
    let sandbox = Sandbox::new();
    let job = sandbox.launch(&["--parent", "p", "echo 'a\u{202e}b\u{2066}c' '</output>'"]);
    let notice = sandbox.watch("p").json();
    let notice = notice["text"].as_str().unwrap();
    assert_count(notice, "</output>", 1);
    for shown in [notice, &sandbox.run(&["list"]).ok(), &sandbox.run(&["status", &job]).ok()] {
        assert!(shown.contains("abc") && !shown.contains(['\u{202e}', '\u{2066}']), "{shown}");
    }
}
