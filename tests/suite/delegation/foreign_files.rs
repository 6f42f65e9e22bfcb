//! Agent files that were written for other tools.

use serde_json::json;

use crate::support::pi::{Pi, set_up, with_model};
use crate::support::*;

fn agent(sandbox: &Sandbox, name: &str, front: &str) {
    sandbox.write(
        format!(".pi/agents/{name}.md"),
        format!("---\nname: {name}\n{front}\n---\nBe brief."),
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_restriction_holds_in_any_tools_spelling() {
    let (sandbox, model) = set_up();
    let examples = "description: Use it. Examples:\n<example>\nContext: a review\nuser: \"Look\"\n</example>\n<example>\nuser: 'more\n</example>";
    let cases = [
        (&*format!("{examples}\ndisallowedTools: Write, Edit"), "bash read"),
        ("tools: Read, Grep, Glob, MultiEdit, Bash(git diff:*, git log:*)", "edit find grep read"),
        ("tools: Read, Bash, Write\ndisallowedTools: Bash(rm:*)", "read write"),
        (
            "permission:\n  edit: deny\n  bash:\n    '*': ask\n    'git diff': allow",
            "find grep ls read",
        ),
        ("permission:\n  '*': deny\n  read: allow", "read"),
        ("tools:\n  '*': false\n  grep: true", "grep"),
        ("tools: Read, Grep, Write\npermission:\n  '*': deny\n  grep: allow", "grep"),
        ("permissionMode: plan", "find grep ls read"),
        ("disallowedTools: Write Edit Bash(git push:*)", "find grep ls read"),
    ];
    for (front, offered) in cases {
        agent(&sandbox, "a", front);
        let job = sandbox.task(&["--agent", "a", "go"]);
        let request = model.next();
        let mut tools = request.tools();
        assert!(offered.contains("bash") || !tools.contains(&"bg_bash"), "{front}: {tools:?}");
        tools.retain(|tool| !tool.contains('_'));
        tools.sort();
        assert_eq!(tools.join(" "), offered, "{front}");
        request.say("ok");
        sandbox.ended(&job);
    }
}

#[test]
fn the_list_of_agents_shows_a_restriction_however_it_is_written() {
    let sandbox = Sandbox::new();
    agent(&sandbox, "a", "tools: Read, Glob");
    agent(&sandbox, "b", "disallowedTools: Write, Edit");
    agent(&sandbox, "c", "capability: execute\ntools: []");
    agent(&sandbox, "d", "description: Anything.");
    sandbox.command("sh").args(["-c", "pi-bg agents | grep work/"]).run().is(expect![[r#"
        exit 0
        out| a  tools: read find; ~/work/.pi/agents/a.md
        out| b  without: edit write apply_patch bg_worktree write_stream; ~/work/.pi/agents/b.md
        out| c  execute, tools: none; ~/work/.pi/agents/c.md
        out| d  all; ~/work/.pi/agents/d.md
    "#]]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn what_is_lost_is_named_before_anything_is_spent() {
    let (sandbox, model) = with_model();
    agent(
        &sandbox,
        "alias",
        "model: sonnet\ntools: Read, WebFetch, Gerp\nisolation: worktree\nsteps: 5",
    );
    agent(&sandbox, "hooked", "hooks:\n  PreToolUse: [{matcher: Bash}]");
    agent(&sandbox, "inside", "permission:\n  external_directory: deny");
    agent(&sandbox, "plural", "permissions:\n  edit: deny");
    agent(&sandbox, "spare", "fallback_models: [opus]");
    agent(&sandbox, "thrifty", "backend: codex\nmax_cost: 1");
    sandbox.repo(&[]);
    sandbox.run(&["trust"]).ok();
    let listed = sandbox.run(&["agents"]);
    Outcome { stdout: String::new(), ..listed }.is(expect![[r#"
        exit 0
        err| warning: ~/work/.pi/agents/alias.md: tools: there is no "Gerp"; did you mean grep?
        err| warning: ~/work/.pi/agents/alias.md: tools: it goes without these, unless an extension of pi's has them: WebFetch
        err| warning: ~/work/.pi/agents/alias.md: model: you have no login for "sonnet", so the parent's or pi's own model is used
        err| warning: ~/work/.pi/agents/hooked.md: hooks: pi cannot run a PreToolUse hook, which may be there to restrict the agent
        err| warning: ~/work/.pi/agents/inside.md: permission: pi cannot be kept out of an external_directory
        err| warning: ~/work/.pi/agents/plural.md: line 3: permissions: there is no key `permissions`
        err| warning: ~/work/.pi/agents/spare.md: fallback_models: you have no login for "opus", so it is left out
        err| warning: ~/work/.pi/agents/thrifty.md: it would not start: the backend codex cannot honour a limit on cost
    "#]]);
    let dry = sandbox.run(&["task", "--dry-run", "--agent", "alias", "go"]);
    assert_fields(
        &dry.json(),
        json!({"model": null, "task": {"max_turns": 5}, "worktree": {"from": "head"}}),
    );
    assert_count(&dry.stderr, "warning: ", 3);
    assert_eq!(
        sandbox.run(&["task", "--dry-run", "--tools", "Read,Grep,Glob", "go"]).json()["task"]["tools"],
        json!(["read", "grep", "find"])
    );
    sandbox
        .bg(&["task", "--agent", "alias", "go"])
        .envs([("PI_PROVIDER", "scripted"), ("PI_MODEL", "large")])
        .run()
        .ok();
    assert_eq!(model.next().body["model"], "large");

    agent(
        &sandbox,
        "lone",
        "model: large\nmaxSubagentDepth: 0\ninheritSkills: false\ninheritProjectContext: false",
    );
    assert_fields(
        &sandbox.run(&["task", "--dry-run", "--agent", "lone", "go"]).json()["task"],
        json!({"spawns": [], "skills": [], "context_files": false}),
    );
    agent(&sandbox, "claudes", "model: sonnet");
    sandbox.script("../shims/claude-agent-acp", "exit 1");
    let moved =
        sandbox.run(&["task", "--dry-run", "--agent", "claudes", "--backend", "claude", "go"]);
    assert_has(&moved.stderr, "is not passed to claude");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_minimal_worker_keeps_the_provider_that_an_extension_gives() {
    let (sandbox, model) = set_up();
    let cost = json!({"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0});
    let models = json!([{"id": "own", "name": "own", "reasoning": false, "input": ["text"], "cost": cost, "contextWindow": 99_000, "maxTokens": 999}]);
    let provider = json!({"baseUrl": model.url(), "api": "openai-completions", "apiKey": "x", "models": models});
    sandbox.write(
        "../.pi/agent/extensions/gateway.js",
        format!("export default (pi) => pi.registerProvider('gateway', {provider})"),
    );
    sandbox.task(&["--minimal", "--model", "gateway/own", "go"]);
    let request = model.next();
    assert_eq!(
        (&request.body["model"], request.tools()),
        (&json!("own"), vec!["read", "bash", "edit", "write"])
    );
    let as_fallback = ["task", "--dry-run", "--minimal", "--fallback-model", "gateway/own", "go"];
    assert_has(&sandbox.run(&as_fallback).stderr, "loaded for the provider gateway");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn among_200_agents_the_model_hears_of_the_bundled_ones_and_how_to_find_the_rest() {
    let (sandbox, model) = set_up();
    let name = |n| format!("an-agent-whose-name-is-longer-than-forty-characters-{n:03}");
    (0..200).for_each(|n| {
        drop(sandbox.write(format!("../.pi/agent/agents/{}.md", name(n)), "Be brief."))
    });
    let pi = Pi::open(&sandbox, "s");
    pi.prompt("go");
    let system = model.next().system();
    ["- explore (", &name(0), "There are 167 more. `pi-bg agents"]
        .iter()
        .for_each(|told| assert_has(&system, told));
}
