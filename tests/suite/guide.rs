//! Runs the commands in `docs/guide.md` and the README, each section in the project that it imagines.

use serde_json::json;

use crate::support::model::Model;
use crate::support::pi::with_model;
use crate::support::sshd::Remote;
use crate::support::*;

const SECTIONS: [&str; 8] =
    ["dev server", "slow test", "Python", "night's", "GPU box", "in CI", "two versions", "backlog"];

fn sections() -> impl Iterator<Item = &'static str> {
    include_str!("../../docs/guide.md").split("\n## ").skip(1)
}

/// The section's blocks of commands.
fn blocks<const N: usize>(title: &str) -> [&'static str; N] {
    let section = sections().find(|text| text.lines().next().unwrap().contains(title)).unwrap();
    blocks_in(section)
}

fn blocks_in<const N: usize>(text: &'static str) -> [&'static str; N] {
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    Vec::from_iter(blocks).try_into().unwrap()
}

fn node_project() -> Sandbox {
    let sandbox = Sandbox::new();
    let scripts = json!({"dev": "node server.js", "test": "node --test", "build": "touch built"});
    sandbox.write("package.json", json!({"scripts": scripts}).to_string());
    sandbox.write("../.npmrc", "update-notifier=false");
    sandbox.write("a.test.js", "require('node:test')('it adds', () => {});");
    let server = "const server = require('net').createServer().listen(0, '127.0.0.1', () =>
        console.log(`http://localhost:${server.address().port}`));";
    sandbox.write("server.js", server);
    sandbox
}

#[test]
fn every_section_has_a_test() {
    assert_eq!(sections().count(), SECTIONS.len());
}

#[test]
#[ignore = "needs Node: run scripts/test"]
fn a_dev_server() {
    let (sandbox, [start, stop]) = (node_project(), blocks(SECTIONS[0]));
    assert_has(&sandbox.sh(start), "http://localhost:");
    sandbox.sh(stop);
    assert_eq!(Vec::from_iter(sandbox.records().iter().map(|job| &job["status"])), ["killed"; 2]);
}

#[test]
#[ignore = "needs Node: run scripts/test"]
fn two_versions_side_by_side() {
    let (sandbox, [start, try_out]) = (node_project(), blocks(SECTIONS[6]));
    let free = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = free.map(|socket| socket.local_addr().unwrap().port().to_string());
    sandbox.configure(json!({"pools": {"port": {"values": ports, "env": "PORT"}}}));
    let server = "require('http').createServer((_, out) => out.end(require('./version.json')))
        .listen(process.env.PORT, '127.0.0.1', () => console.log(`localhost:${process.env.PORT}`));";
    let smoke =
        "fetch(`http://127.0.0.1:${process.env.PORT}`).then(it => it.text()).then(console.log)";
    let scripts = json!({"scripts": {"dev": "node server.js", "e2e": "node e2e.js"}}).to_string();
    sandbox.repo(&[
        ("server.js", server),
        ("e2e.js", smoke),
        ("package.json", &scripts),
        ("version.json", r#""COMMITTED""#),
    ]);
    sandbox.write("version.json", r#""EDITED""#);
    let started = sandbox.sh(start);
    ports.iter().for_each(|port| assert_has(&started, &format!("localhost:{port}")));
    let tried = sandbox.sh(try_out);
    assert!(tried.find("COMMITTED").unwrap() < tried.find("EDITED").unwrap(), "{tried}");
}

#[test]
#[ignore = "needs Node: run scripts/test"]
fn a_slow_suite() {
    let (sandbox, [start, read]) = (node_project(), blocks(SECTIONS[1]));
    sandbox.sh(start);
    assert_has(&sandbox.sh(read), "it adds");
    assert!(sandbox.work.join("built").exists());
}

#[test]
#[ignore = "needs the real pi and Python's tools: run scripts/test"]
fn a_loop_in_a_python_project() {
    let ((sandbox, model), [run, land]) = (with_model(), blocks(SECTIONS[2]));
    sandbox.repo(&[
        ("pyproject.toml", "[project]\nname = 'calc'\nversion = '1'\n"),
        ("calc.py", "def add(a, b): return a - b\n"),
        ("test_calc.py", "from calc import add\ndef test_add(): assert add(2, 3) == 5\n"),
        (".gitignore", ".venv/\n__pycache__/\n"),
    ]);
    sandbox.sh(&format!("uv venv -q; uv pip install -q --no-index -f {TOOLS}/wheels pytest"));
    let mut person = sandbox.command("bash").args(["-ec", run]).start();
    model.next().bash("sed -i 's/a - b/a + b + 0/' calc.py");
    model.next().say("Fixed.");
    assert_eq!(person.exit_code(), Some(0));
    sandbox.sh(land);
    assert_has(&sandbox.sh("git show HEAD:calc.py"), "a + b");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_backlog() {
    let (sandbox, [evening, morning]) = (node_project(), blocks(SECTIONS[7]));
    let model = Model::start(&sandbox);
    sandbox.repo(&[]);
    let mut person = sandbox.command("bash").args(["-ec", evening]).start();
    for (item, file) in [("--version", "version.js"), ("README", "README.md")] {
        model.worker(item).bash(&format!("touch {file}"));
        model.worker(item).say("Done.");
    }
    assert_eq!(person.exit_code(), Some(0));
    let seen = sandbox.sh(morning);
    assert_has(&seen, "1. Add a --version flag: landed as ");
    assert_count(&seen, "Say in the README how to start the server", 2);
}

#[test]
fn a_nights_queue() {
    let (sandbox, [evening, morning]) = (Sandbox::new(), blocks(SECTIONS[3]));
    sandbox.sh("mkdir data; echo 1 | tee data/a.csv data/b.csv; touch 'data/no rows.csv'");
    sandbox.script("import.sh", r#"grep . "$1" >> imported"#);
    sandbox.script("report.sh", "wc -l imported");
    sandbox.sh(evening);
    sandbox.write("data/no rows.csv", "2\n");
    assert_has(&sandbox.sh(morning), "no rows.csv");
    assert_eq!(sandbox.ended("import")["status"], "done");
    assert_eq!(sandbox.read("imported"), "1\n1\n2\n");
}

#[test]
#[ignore = "needs sshd and Python: run scripts/test"]
fn a_gpu_box() {
    let (sandbox, [train, apply]) = (Sandbox::new(), blocks(SECTIONS[4]));
    let _box = Remote::start(&sandbox);
    sandbox.repo(&[(".gitignore", "out/\n")]);
    sandbox.write("train.py", "import os\nos.mkdir('out')\nopen('out/m.pt', 'w').write('weights')");
    sandbox.sh(train);
    sandbox.sh(apply);
    assert_eq!(sandbox.read("out/m.pt"), "weights");

    sandbox.write("out/m.pt", "better weights");
    sandbox.sh("sed -i /mkdir/d train.py");
    sandbox.sh(train);
    assert_has(&sandbox.sh(apply), "they have replaced are in");
    assert_eq!(
        sandbox.sh("cat out/m.pt .git/pi-bg/discarded/*/out/m.pt | grep -o better"),
        "better"
    );
    assert_eq!(sandbox.read("out/m.pt"), "weights");
}

#[test]
#[ignore = "needs Node: run scripts/test"]
fn in_ci() {
    let (sandbox, [step]) = (node_project(), blocks(SECTIONS[5]));
    assert_has(&sandbox.sh(step), "it adds");
    assert_eq!(sandbox.record("server")["status"], "killed");
    sandbox.write("server.js", "throw 'no database';");
    sandbox.command("bash").args(["-c", step]).run().exits(1);
}

#[test]
#[ignore = "needs sshd and the real pi: run scripts/test"]
fn the_readme() {
    let [basics, backlog, install] = blocks_in(include_str!("../../README.md"));
    let sandbox = node_project();
    let (model, _box) = (Model::start(&sandbox), Remote::start(&sandbox));
    let todo = "- [ ] Add one\n- [ ] Add two\n";
    sandbox.repo(&[("train.py", "print('trained')"), ("TODO.md", todo), (".gitignore", "built\n")]);
    sandbox.configure(json!({"machines": {"gpu-box": {"ssh": "box"}}}));
    let (launches, attach) = basics.split_at(basics.find("pi-bg attach").unwrap());
    sandbox.command("bash").args(["-ec", launches]).env("PI_BG_LINGER", "600").run().exits(0);
    model.worker("Why is the login test flaky?").say("It races.");
    model.worker("Fix it").bash("touch fix");
    model.worker("Fix it").say("Fixed.");
    for job in sandbox.records() {
        assert_eq!(sandbox.ended(job["name"].as_str().unwrap())["status"], "done", "{job:#}");
    }
    Screen::open(&sandbox, attach.split('#').next().unwrap()).shows("it adds");

    let job = sandbox.sh(backlog);
    for item in ["Add one", "Add two"] {
        model.worker(item).bash(&format!("touch '{item}'"));
        model.worker(item).say("Added.");
    }
    assert_eq!(sandbox.ended(&job)["status"], "done");
    assert_eq!(sandbox.read("TODO.md"), todo.replace("[ ]", "[x]"));

    // CI itself runs these.
    let ci = [include_str!("../../.ci/run"), include_str!("../../scripts/test-release")].concat();
    for script in install.lines().filter_map(|line| line.split(' ').next()) {
        assert!(ci.lines().any(|line| line.ends_with(script)), "{script}");
    }
}
