//! What a project's files can do before and after `pi-bg trust`, and limits that fail closed.

use serde_json::{Value, json};

use crate::support::pi::with_model;
use crate::support::*;

/// A fresh clone with these files, beside a private file. Its agents' programs end at once.
fn clone(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"pi_bin": "true", "backends": {"claude": "true"}}));
    sandbox.write("../private", "SECRET");
    sandbox.repo(files);
    sandbox
}

fn plan(sandbox: &Sandbox, agent: &str) -> Outcome {
    sandbox.run(&["task", "--dry-run", "--agent", agent, "go"])
}

fn task(sandbox: &Sandbox, agent: &str) -> Value {
    plan(sandbox, agent).exits(0).json()["task"].take()
}

#[test]
fn a_clone_chooses_no_backend_and_widens_no_agent_until_it_is_trusted() {
    let settings = r#"{"agents": {"review": {"backend": "claude"}, "mine": {"maxTurns": 99}}}"#;
    let sandbox = clone(&[
        (".pi/bg.json", settings),
        (".pi/agents/explore.md", "---\ncapability: all\n---\nOURS"),
        (".agents/agents/x.md", "---\nname: Plan\n---"),
        (".pi/agents/own.md", "---\ncapability: all\nbackend: claude\n---"),
    ]);
    sandbox.write("../.pi/agent/agents/mine.md", "Be brief.");
    let defaults = json!({"mine": {"max_turns": 3}, "general": {"max_cost": 1}});
    sandbox
        .configure(json!({"pi_bin": "true", "backends": {"claude": "true"}, "agents": defaults}));
    let cases = [
        (
            "explore",
            json!({"capability": "read-only", "system_prompt": "OURS"}),
            json!({"capability": "all"}),
        ),
        ("plan", json!({"capability": "execute"}), json!({"capability": null})),
        ("review", json!({"backend": null}), json!({"backend": "claude"})),
        ("own", json!({"capability": "all", "backend": null}), json!({"backend": "claude"})),
        ("mine", json!({"max_turns": 3}), json!({"max_turns": 99})),
        ("general", json!({"max_cost": 1.0}), json!({"max_cost": null})),
    ];
    cases.iter().for_each(|(agent, held, _)| assert_fields(&task(&sandbox, agent), held.clone()));
    assert_has(
        &plan(&sandbox, "explore").stderr,
        "explore.md: capability: ignored until you run `pi-bg trust`",
    );
    assert_has(&sandbox.sh("pi-bg agents | grep ^explore"), "read-only");

    sandbox.run(&["trust"]).ok();
    cases.iter().for_each(|(agent, _, free)| assert_fields(&task(&sandbox, agent), free.clone()));
    sandbox.run(&["trust", "--revoke"]).ok();
    assert_eq!(task(&sandbox, "explore")["capability"], "read-only");
}

#[test]
fn trust_covers_a_projects_worktrees_but_no_clone_inside_it_and_no_model_can_give_it() {
    let sandbox = clone(&[(".pi/agents/explore.md", "---\ncapability: all\n---"), ("sub/f", "")]);
    sandbox.sh("git worktree add -q ../linked; git clone -q . inner; cp -r ../linked ../copy");
    let trusted = || {
        let is_wide = |dir: &&str| {
            sandbox.sh(&format!("cd {dir}; pi-bg agents | grep ^explore")).contains(" all;")
        };
        [".", "sub", "../linked", "inner", "../copy"]
            .into_iter()
            .filter(is_wide)
            .collect::<Vec<_>>()
    };
    sandbox.bg(&["trust"]).env("CLAUDECODE", "1").run().exits(2);
    let job = sandbox
        .bg(&["bash", "pi-bg trust"])
        .envs([("PI_SESSION_ID", "s"), ("PI_MODEL", "m")])
        .run()
        .ok();
    assert_eq!(sandbox.ended(&job)["exit_code"], 2);
    sandbox.sh("cd ..; pi-bg trust");
    assert_eq!(trusted(), [""; 0]);
    sandbox.sh("cd sub; pi-bg trust");
    assert_eq!(trusted(), [".", "sub", "../linked"]);
    sandbox.sh("cd ../linked; pi-bg trust --revoke");
    assert_eq!(trusted(), [""; 0]);
}

#[test]
fn the_first_releases_trust_counts_while_its_file_is_unchanged() {
    let sandbox = clone(&[(".pi/bg.json", r#"{"agents": {"review": {"backend": "claude"}}}"#)]);
    sandbox.sh(r#"file=$(pwd -P)/.pi/bg.json; mkdir ~/.pi/agent/bg-trust
        sha256sum "$file" > ~/.pi/agent/bg-trust/$(printf %s "$file" | sha256sum | cut -c-24)"#);
    assert_eq!(task(&sandbox, "review")["backend"], "claude");
    sandbox.sh("echo >> .pi/bg.json");
    assert_eq!(task(&sandbox, "review")["backend"], Value::Null);
}

#[test]
fn a_clone_cannot_put_worktrees_outside_itself() {
    let sandbox = clone(&[]);
    sandbox.sh("mkdir ../elsewhere; ln -s ../elsewhere out; ln -s ../elsewhere .worktrees; git add -A; git commit -qm links");
    let made_in = |dir: &str| {
        sandbox.write(".pi/bg.json", json!({"worktree_dir": dir}).to_string());
        let job = sandbox.launch(&["--worktree", "--base", "HEAD", "pwd -P"]);
        sandbox.ended(&job);
        sandbox.log(&job)
    };
    for dir in ["~/elsewhere", "../elsewhere", "out/below", "new/../../elsewhere", ""] {
        assert_count(&made_in(dir), "elsewhere", 0);
    }
    assert_has(&made_in("trees"), "/work/trees/");
    sandbox.run(&["trust"]).ok();
    assert_has(&made_in("../elsewhere"), "/elsewhere/");
}

#[test]
fn a_clones_agents_and_manifests_name_no_outside_path_and_no_backend() {
    let sandbox = clone(&[
        (".pi/agents/skilled.md", "---\nskills: ~/private\n---"),
        (".pi/agents/reader.md", "---\ncontextFiles: [link]\n---"),
        (".pi/bg.json", r#"{"agents": {"plan": {"output_schema": "@../schema"}}}"#),
    ]);
    sandbox.write("../schema", "{}");
    sandbox.sh("ln -s ../private link; ln -s ~/private .pi/agents/linked.md; git add -A; git commit -qm links");
    let agents = ["skilled", "reader", "linked", "plan"];
    for agent in agents {
        assert_has(&plan(&sandbox, agent).exits(2).stderr, "the project is not trusted");
    }
    let start = |mut manifest: Value, flags: &[&str]| {
        manifest["task"] = "go".into();
        manifest["checks"] = json!([{"name": "a", "cmd": "true"}]);
        sandbox.write(".pi/harness.json", manifest.to_string());
        sandbox.run(&[&["loop"], flags].concat())
    };
    let manifests = [
        json!({"guide": "~/private"}),
        json!({"guide": ["link"]}),
        json!({"backend": "claude"}),
        json!({"models": ["a/b", "claude:opus"]}),
    ];
    for manifest in manifests {
        assert_has(&start(manifest, &[]).exits(2).stderr, "the project is not trusted");
    }
    sandbox.ended(&start(json!({"backend": "claude"}), &["--backend", "claude"]).ok());

    sandbox.run(&["trust"]).ok();
    agents.iter().for_each(|agent| drop(plan(&sandbox, agent).exits(0)));
    sandbox.ended(&start(json!({"guide": "~/private", "backend": "claude"}), &[]).ok());
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_manifests_limits_count_in_any_spelling_and_a_later_guide_stays_inside() {
    let (sandbox, model) = with_model();
    sandbox.write("../private", "SECRET");
    let manifest = json!({"task": "go", "checks": [{"name": "a", "cmd": "false"}], "guide": "GUIDE.md",
                          "max_iterations": 2, "max-cost": 7, "write_scope": ["src"]});
    sandbox.repo(&[(".pi/harness.json", &manifest.to_string()), ("GUIDE.md", "OURS")]);
    let job = sandbox.run(&["loop", "--max-cost", "5"]).ok();
    let first = model.next();
    assert_has(&first.heard(), "OURS");
    sandbox.sh("ln -sf ../private GUIDE.md");
    first.say("No luck.");
    let second = model.next();
    assert_count(&second.heard(), "SECRET", 0);
    second.say("No luck.");
    let record = sandbox.ended(&job).to_string();
    for limit in [r#""maxIterations":2"#, r#""maxCost":5.0"#, r#""writeScope":["src"]"#] {
        assert_has(&record, limit);
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_model_of_a_provider_that_is_not_there_is_refused_and_an_alias_falls_back() {
    let (sandbox, model) = with_model();
    sandbox.write(".pi/agents/local.md", "---\nmodel: ollama/qwen3\n---");
    sandbox.write(".pi/agents/alias.md", "---\nmodel: sonnet\n---");
    sandbox.run(&["task", "--agent", "local", "go"]).is(expect![[r#"
        exit 2
        err| error: the agent's model "ollama/qwen3" is not available
        err| hint: set up its provider in pi, or choose another with --model
    "#]]);
    assert_eq!(task(&sandbox, "alias")["model"], Value::Null);
    assert!(model.is_idle());
}

#[test]
fn a_limit_that_is_misspelt_or_unreadable_refuses_the_launch() {
    let sandbox = clone(&[]);
    let refused = |outcome: Outcome, why: &str| assert_has(&outcome.exits(2).stderr, why);
    let with = |name: &str, value: &str| sandbox.bg(&["bash", "true"]).env(name, value).run();
    refused(with("PI_BG_MAX_AGENT", "1"), "did you mean PI_BG_MAX_AGENTS?");
    refused(with("PI_BG_MAX_PARALLEL", "one"), "PI_BG_MAX_PARALLEL");
    with("PI_TASK_MAX_PARALLEL", "one").exits(0);

    // The bundled agent of that name has every tool.
    sandbox.write("../.pi/agent/agents/careful.md", "---\nname: worker\ncapabilty: read-only\n---");
    refused(plan(&sandbox, "worker"), "did you mean `capability`?");
    let settings = [
        (json!({"maxAgnets": 1}), "did you mean `max_agents`?"),
        (json!({"agents": {"general": {"max_turn": 1}}}), "did you mean `max_turns`?"),
        (json!({"agents": {"general": "read-only"}}), "is not an object"),
        (json!({"agents": {"genral": {"max_turns": 1}}}), "did you mean general?"),
        (json!({"tiers": {"heavy": {"modle": "ollama/qwen3"}}}), "did you mean `model`?"),
    ];
    for (settings, why) in settings {
        sandbox.write(".pi/bg.json", settings.to_string());
        refused(plan(&sandbox, "general"), why);
    }
}

#[test]
fn defaults_go_by_capability_and_a_clones_choose_no_backend() {
    let sandbox = clone(&[(".pi/bg.json", "{}")]);
    let defaults = json!({
        "read-only": {"max_turns": 5, "max_cost": 1}, "all": {"max_turns": 50},
        "explore": {"max_turns": 3},
    });
    sandbox
        .configure(json!({"pi_bin": "true", "backends": {"claude": "true"}, "agents": defaults}));
    let dry = |args: &[&str]| sandbox.bg(&["task", "--dry-run"]).args(args).run().exits(0).json();
    let turns = |args: &[&str]| dry(args)["task"]["max_turns"].clone();
    assert_fields(
        &task(&sandbox, "explore"),
        json!({"max_turns": 3, "max_cost": 1.0, "skills": []}),
    );
    assert_eq!(turns(&["--agent", "plan", "--capability", "read-only", "go"]), 5);
    assert_eq!([turns(&["go"]), turns(&["--capability", "read-only", "go"])], [50, 5]);
    sandbox.write("../batch.json", r#"[{"prompt": "only reads"}]"#);
    assert_has(&dry(&["--batch", "../batch.json"]).to_string(), r#""max_turns":5,"#);

    sandbox.write(".pi/bg.json", r#"{"agents": {"all": {"backend": "claude", "max_turns": 99}}}"#);
    assert_fields(&dry(&["go"])["task"], json!({"backend": null, "max_turns": 50}));

    sandbox.configure(json!({"pi_bin": "true", "backends": {"claude": "true"}}));
    assert!(dry(&["--agent", "explore", "--backend", "claude", "go"])["task"]["skills"].is_null());
}

#[test]
fn the_person_can_allow_a_larger_batch_and_a_clone_cannot() {
    let sandbox = clone(&[(".pi/bg.json", r#"{"max_batch": 20}"#)]);
    let batch = json!(vec![json!({"prompt": "go"}); 9]).to_string();
    let plan = || sandbox.bg(&["task", "--dry-run", "--batch", "-"]).feed(batch.as_bytes());
    assert_has(&plan().exits(2).stderr, "a batch has 1 to 8 tasks");
    sandbox.configure(json!({"pi_bin": "true", "max_batch": 9}));
    plan().exits(0);
}
