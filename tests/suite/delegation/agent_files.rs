use serde_json::{Value, json};

use crate::support::pi::{Pi, set_up};
use crate::support::{Run, Sandbox, all_are, assert_fields, assert_has, expect};

fn without_pi() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"pi_bin": "true"}));
    sandbox
}

fn planned(sandbox: &Sandbox, flags: &[&str]) -> Value {
    let mut command = sandbox.bg(&["task", "--dry-run", "go"]);
    command
        .args(flags)
        .envs([("PI_PROVIDER", "parent"), ("PI_MODEL", "model")])
        .run()
        .exits(0)
        .json()["task"]
        .clone()
}

#[test]
fn the_nearest_file_of_a_name_wins_and_a_broken_one_hides_no_other() {
    let sandbox = without_pi();
    let folders = [".pi/agents", ".agents/agents", "../.pi/agent/agents"];
    for (at, folder) in folders.iter().enumerate() {
        for name in &["a", "b", "explore"][..=at] {
            sandbox.write(
                format!("{folder}/{name}.md"),
                format!("\u{feff}---\r\ndescription: in {folder}\r\n---\r\nBody"),
            );
        }
    }
    sandbox.write(".pi/agents/review.md", "---\nmodel: a\ntools: ]\n---\n");
    sandbox.write("sub/file", "");
    let listed =
        sandbox.bg(&["agents", "--json"]).current_dir(sandbox.work.join("sub")).run().exits(0);
    let agents = listed.json();
    let find =
        |name: &str| agents.as_array().unwrap().iter().find(|agent| agent["name"] == name).unwrap();
    for (name, folder) in ["a", "b", "explore"].iter().zip(folders) {
        assert_eq!(find(name)["description"], format!("in {folder}"));
    }
    assert_fields(
        find("verifier"),
        json!({"source": "bundled", "capability": "execute", "tier": "light"}),
    );
    assert_has(&listed.stderr, "review.md: the front matter is not valid");
    sandbox.run(&["task", "--agent", "review", "go"]).is(expect![[r#"
        exit 2
        err| error: ~/work/.pi/agents/review.md: the front matter is not valid: misplaced bracket at line 3, column 8
        err| hint: it is YAML, such as `model: a/b`
    "#]]);
    sandbox.run(&["task", "--agent", "nobody", "go"]).is(expect![[r#"
        exit 2
        err| error: no agent named "nobody"
        err| hint: there are: a, review, b, explore, general, plan, verifier, worker, sidekick
    "#]]);
    let untrusted = sandbox.bg(&["agents"]).env("PI_BG_UNTRUSTED", "1").run().ok();
    assert!(
        !untrusted.contains("in .pi/agents") && !untrusted.contains("in .agents"),
        "{untrusted}"
    );
}

#[test]
fn the_call_wins_over_the_file_over_the_settings_over_the_parent() {
    let sandbox = without_pi();
    assert_eq!(planned(&sandbox, &["--agent", "explore"])["model"], "parent/model");
    let tiers =
        json!({"medium": {"model": "tier/medium", "thinking": "low"}, "critic": "tier/critic"});
    let defaults = json!({"mine": {"model": "set/mine", "max_turns": 7, "max_cost": 7}, "Review": {"model": "set/review"}});
    sandbox.configure(json!({"pi_bin": "true", "tiers": tiers, "agents": defaults}));
    assert_fields(
        &planned(&sandbox, &["--agent", "explore"]),
        json!({"model": "tier/medium", "thinking": "low"}),
    );
    assert_eq!(planned(&sandbox, &["--agent", "review"])["model"], "set/review");

    sandbox.write(".pi/agents/parts/shape.json", r#"{"type": "object"}"#);
    sandbox.write(".pi/agents/parts/rules.md", "RULES\n@include deeper.md\n");
    let file = "---\nrole: critic\nmax_turns: 3\nthinking: off\ntimeout: 30m\noutput_schema: @parts/shape.json\n---\nBODY\n@include parts/rules.md";
    sandbox.write(".pi/agents/mine.md", file);
    assert_fields(
        &planned(
            &sandbox,
            &["--agent", "mine", "--thinking", "high", "--append-system-prompt", "CALL"],
        ),
        json!({"agent": "mine", "model": "tier/critic", "thinking": "high", "max_turns": 3, "max_cost": 7.0, "run_timeout_ms": 1_800_000,
               "output_schema": {"type": "object"}, "system_prompt": "BODY\nRULES\n@include deeper.md\n\nCALL"}),
    );
}

#[test]
fn an_agent_cannot_reach_beyond_its_folder_or_its_capability() {
    let sandbox = without_pi();
    sandbox.write("secret", "x");
    sandbox.write(".pi/agents/big.txt", "x".repeat(70_000));
    sandbox.sh("ln -s ../../secret .pi/agents/link");
    let texts = [
        "@include ../../secret",
        "@include link",
        "\n@include big.txt",
        "---\ncapability: read-only\ntools: read, bash\n---",
        "---\ncapability: execute\ntools: [web_search]\n---",
    ];
    let launch = |text| {
        sandbox.write(".pi/agents/a.md", text);
        sandbox.run(&["task", "--agent", "a", "go"])
    };
    all_are(
        texts.map(launch),
        expect![[r#"
        exit 2
        err| error: ~/work/.pi/agents/a.md: line 1: cannot include ../../secret: it is outside the agent file's folder
        err| hint: copy it there
        exit 2
        err| error: ~/work/.pi/agents/a.md: line 1: cannot include link: it is outside the agent file's folder
        err| hint: copy it there
        exit 2
        err| error: ~/work/.pi/agents/a.md: line 2: cannot include big.txt: it is over the limit of 64 KB
        err| hint: tell the agent to read it instead
        exit 2
        err| error: the tool "bash" is beyond the capability read-only
        err| hint: leave it out or raise the capability; if it only reads, add it to read_only_tools
        exit 2
        err| error: the tool "web_search" is beyond the capability execute
        err| hint: leave it out or raise the capability; if it only reads, add it to read_only_tools
    "#]],
    );
    sandbox.write(".pi/agents/a.md", "---\ntimeout: 300\nallow_git: true\n---");
    let plan = || sandbox.run(&["task", "--agent", "a", "--dry-run", "go"]);
    assert_has(&plan().exits(2).stderr, "300 would be milliseconds");
    sandbox.write(".pi/agents/a.md", "---\nallow_git: true\n---");
    let outcome = plan();
    assert_fields(
        &outcome.json()["task"],
        json!({"run_timeout_ms": 14_400_000, "allow_git": null}),
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_capability_decides_the_tools_and_a_file_the_skills_and_extensions() {
    let (sandbox, model) = set_up();
    for name in ["web", "deploy"] {
        let tool = format!(
            "{{ name: '{name}', label: 'x', description: 'x', parameters: {{ type: 'object' }}, execute: async () => ({{}}) }}"
        );
        sandbox.write(
            format!("../.pi/agent/extensions/{name}.js"),
            format!("export default (pi) => pi.registerTool({tool})"),
        );
        sandbox.write(
            format!("../.pi/agent/skills/{name}/SKILL.md"),
            format!("---\nname: {name}\ndescription: SKILL-{name}\n---\n"),
        );
    }
    sandbox.configure(json!({"read_only_tools": ["web"]}));
    let reading = "read grep find ls web";
    for (capability, more) in [
        ("read-only", ""),
        ("read-write", "write edit"),
        ("execute", "bash powershell bg_bash bg_wait bg_status bg_list bg_kill"),
    ] {
        sandbox.task(&["--capability", capability, capability]);
        let request = model.worker(capability);
        let is_expected =
            |tool: &&str| format!("{reading} {more}").split(' ').any(|expected| expected == *tool);
        assert!(
            request.tools().iter().all(is_expected) && request.tools().contains(&"web"),
            "{:?}",
            request.tools()
        );
        assert!(more.split_whitespace().take(1).all(|tool| request.tools().contains(&tool)));
        request.say("ok");
    }
    sandbox.write("AGENTS.md", "CONTEXT FILE");
    sandbox.write(
        "../.pi/agent/agents/a.md",
        "---\nskills: web\nextensions: [deploy]\ncontext_files: false\n---\nTHE BODY",
    );
    sandbox.task(&["--agent", "a", "CHOSEN"]);
    let request = model.worker("CHOSEN");
    assert_eq!(request.tools(), ["read", "bash", "edit", "write", "deploy"]);
    let told = ["THE BODY", "SKILL-web", "SKILL-deploy", "CONTEXT FILE"]
        .map(|text| request.system().contains(text));
    assert_eq!(told, [true, true, false, false]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_tool_that_is_turned_off_takes_its_like_with_it() {
    let (sandbox, model) = set_up();
    let off = "tools: {write: false, edit: false, bash: false, ls: false}";
    for (name, more) in [("plain", ""), ("review", "profile: review")] {
        sandbox.write(format!(".pi/agents/{name}.md"), format!("---\n{off}\n{more}\n---"));
        sandbox.task(&["--agent", name, &name.to_uppercase()]);
        let request = model.worker(&name.to_uppercase());
        let offered = |tool| request.tools().contains(&tool);
        assert!(["read", "grep", "find"].into_iter().all(offered), "{:?}", request.tools());
        let gone = ["write", "edit", "bash", "ls", "bg_bash", "bg_loop", "bg_worktree"];
        assert!(!gone.into_iter().any(offered), "{:?}", request.tools());
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn an_agent_starts_only_those_that_its_file_allows() {
    let (sandbox, model) = set_up();
    sandbox.configure(json!({"max_depth": 2}));
    sandbox.write(".pi/agents/boss.md", "---\nspawns: Explore\ncapability: execute\n---");
    sandbox.task(&["--agent", "boss", "BOSS"]);
    model.worker("BOSS").bash("bg_task --agent worker x; bg_task x; bg_task --agent explore CHILD");
    let boss = model.worker("BOSS");
    assert_eq!(boss.news().matches("may start only: Explore").count(), 2);
    assert!(boss.tools().contains(&"task"), "{:?}", boss.tools());
    assert_has(&model.worker("CHILD").system(), "Answer the question from the code");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn the_model_is_told_the_agents_and_leads_only_when_asked() {
    let (sandbox, model) = set_up();
    let system = |pi: &Pi| {
        pi.prompt("hello");
        let request = model.parent();
        let system = request.system();
        request.say("hi");
        pi.settles();
        system
    };
    let pi = Pi::open(&sandbox, "s");
    let off = system(&pi);
    assert_has(&off, "- explore (read-only): ");
    assert!(off.contains("only when the person asks") && !off.contains("You are the lead"));
    sandbox.write(".pi/agents/fresh.md", "---\ndescription: JUST WRITTEN\n---");
    pi.ask(json!({"type": "prompt", "message": "/bg-fusion on"}));
    pi.quit();

    let on = system(&Pi::open(&sandbox, "s"));
    ["You are the lead", "worker (all, light)", "JUST WRITTEN"]
        .iter()
        .for_each(|told| assert_has(&on, told));
    sandbox.configure(json!({"fusion": true}));
    assert_has(&system(&Pi::open(&sandbox, "other")), "You are the lead");
}
