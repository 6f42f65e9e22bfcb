//! The project there is the project here: the same commands give the same output on both machines.

use serde_json::json;

use super::{on_box, pair, run_on_box};
use crate::support::*;

const GIT: &str = "git status --short --branch; git diff; git diff --cached; git log --all --decorate --format='%H%d %s'
    git describe --tags --always --dirty; git rev-parse --is-shallow-repository; git submodule status
    find . -name .git -prune -o -name '.*_cache' -prune -o -name __pycache__ -prune -o -name .worktrees -prune -o -type f -exec cksum {} + | sort";

/// Returns the output, which must be the same on both machines.
#[track_caller]
fn on_both(local: &Sandbox, dir: &str, script: &str) -> String {
    let script = format!("set -e; PATH={TOOLS}/projects/venv/bin:$PATH; {script}");
    let [here, there] = [&[][..], &["--on", "box"]].map(|on| {
        local.bg(&["bash", "--wait", "--no-tty", "--cwd", dir]).args(on).arg(&script).run().ok()
    });
    assert_eq!(here, there);
    here
}

/// A repository in `dir` with a tagged commit for each of these releases of a real project.
fn releases(local: &Sandbox, dir: &str, project: &str, versions: &[&str]) {
    local.write(
        "../.gitconfig",
        "[user]\nname = Tester\nemail = tester@example.com\n[protocol.file]\nallow = always\n",
    );
    local.write("../.config/git/ignore", "__pycache__\n.*_cache\n");
    local.sh(&format!(
        "git init -qb main {dir}; cd {dir}
        for version in {}; do
            git rm -rq --ignore-unmatch .; cp -R {TOOLS}/projects/{project}-$version/. .
            git add -A; git clean -qfdX; git commit -qm $version; git tag -am $version $version
        done",
        versions.join(" ")
    ));
}

const PYTEST: &str = "python -m pytest -q -o addopts= | sed -E 's/ in [0-9.]+s.*//'";

#[test]
#[ignore = "needs sshd and real projects: run scripts/test"]
fn a_real_project_with_a_submodule() {
    let (local, _remote) = pair();
    releases(&local, "../inflection", "inflection", &["0.3.1", "0.4.0"]);
    releases(&local, ".", "parse", &["1.20.1", "1.20.2"]);
    local.sh("git submodule add -q ~/inflection vendor/inflection; git submodule add -q ~/inflection unused
        git commit -qm vendor; git submodule deinit -q unused; git switch -qc topic
        echo '# edited' >> vendor/inflection/inflection.py; echo new > vendor/inflection/untracked
        echo '# staged' >> parse.py; git add parse.py; echo '# unstaged' >> parse.py; rm LICENSE; echo new | tee notes intended; git add -N intended");
    let script = format!(
        "{GIT}; (cd vendor/inflection; {GIT}); {}",
        PYTEST.replace("-q", "-q tests vendor")
    );
    let output = on_both(&local, ".", &script);
    for part in ["## topic", "MM parse.py", " M inflection.py", "tag: 1.20.1", " passed"] {
        assert_has(&output, part);
    }

    let job = on_box(&local, &["echo far >> vendor/inflection/untracked"]);
    assert_eq!(local.ended(&job)["status"], "done");
    local.run(&["worktree", "apply", &job, "--discard"]).ok();
    assert_eq!(local.read("vendor/inflection/untracked"), "new\nfar\n");
    let job = on_box(&local, &["git -C vendor/inflection commit -qam far"]);
    assert_fields(
        &local.ended(&job),
        json!({"status": "failed", "error": "its files have not all come back"}),
    );
}

#[test]
#[ignore = "needs sshd and real projects: run scripts/test"]
fn a_real_project_with_lfs() {
    let (local, remote) = pair();
    releases(&local, ".", "inflection", &["0.4.0"]);
    local.sh("git lfs install; git lfs track '*.rst' '*.bin' test_inflection.py; seq 100000 > gone.bin
        git add --renormalize .; git add -A; git commit -qm lfs; seq 200000 > new.bin; echo edited >> README.rst
        git show HEAD:gone.bin > gone.bin; rm .git/lfs/objects/*/*/$(sed -n s/.*sha256://p gone.bin); git add gone.bin");
    let output = on_both(&local, ".", &format!("{GIT}; git lfs ls-files; {PYTEST}"));
    for part in [" - gone.bin", " * test_inflection.py", " passed"] {
        assert_has(&output, part);
    }
    let stored = || remote.machine.sh("ls -i ~/.cache/pi-bg/trees/*/*/store/lfs/objects/*/*/*");
    let before = stored();
    run_on_box(&local, "true");
    assert_eq!(stored(), before);

    local.sh("git rm -qf gone.bin; git commit -qm gone");
    let job = on_box(&local, &["seq 300000 > new.bin"]);
    assert_fields(&local.ended(&job), json!({"status": "done"}));
    local.run(&["worktree", "apply", &job]).ok();
    local.sh("seq 300000 | cmp - new.bin");
}

#[test]
#[ignore = "needs sshd and real projects: run scripts/test"]
fn a_real_project_whose_version_comes_from_its_tags() {
    let (local, _remote) = pair();
    releases(&local, ".", "pluggy", &["1.5.0", "1.6.0"]);
    let script = format!(
        "python -m setuptools_scm --force-write-version-files 2>&-; {GIT}; PYTHONPATH=src {PYTEST}"
    );
    assert!(on_both(&local, ".", &script).starts_with("1.6.0\n"));
    local.sh("git commit -qm more --allow-empty; git tag -d 1.5.0");
    assert!(on_both(&local, ".", &script).starts_with("1.6.1.dev1+g"));
}

#[test]
#[ignore = "needs sshd and real projects: run scripts/test"]
fn shallow_sparse_and_partial_clones_stay_as_they_are() {
    let (local, _remote) = pair();
    releases(&local, "../origin", "pluggy", &["1.5.0", "1.6.0"]);
    local.sh("git -C ~/origin config uploadpack.allowFilter true
        git clone -q --depth 1 file://$HOME/origin shallow
        git clone -q --filter=blob:none --sparse file://$HOME/origin sparse; git -C sparse sparse-checkout set src
        mkdir sparse/docs; echo outside the cone > sparse/docs/new; echo edited >> sparse/LICENSE");
    assert_has(&on_both(&local, "shallow", GIT), "true\n");
    local.sh("git -C shallow fetch -q --unshallow --tags");
    assert_has(&on_both(&local, "shallow", GIT), "tag: 1.5.0");

    let packs = || local.sh("ls sparse/.git/objects/pack");
    let before = packs();
    assert!(!on_both(&local, "sparse", GIT).contains("./testing/"));
    assert_eq!(packs(), before);
    for change in ["add testing", "disable"] {
        local.sh(&format!("git -C sparse sparse-checkout {change}"));
        assert_has(&on_both(&local, "sparse", GIT), "./testing/");
    }
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn a_job_finds_nothing_that_the_last_one_did_to_git() {
    let (local, _remote) = pair();
    local.write("../.gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n");
    local.sh("git init -qb main; echo 1 > a");
    assert_has(&on_both(&local, ".", "git status --short --branch"), "No commits yet on main");
    local.repo(&[]);
    local.sh("git init -q inner; echo 1 > inner/b; git remote add origin https://me:canary@example.com/a.git");
    run_on_box(
        &local,
        "git remote set-url origin far; git tag far; git switch -qc other; git commit -qm far --allow-empty; echo 2 > a; git stash -q",
    );
    assert_has(
        &on_both(
            &local,
            ".",
            &format!("{GIT}; git stash list; git config --get-all remote.origin.url | wc -l"),
        ),
        "./inner/b",
    );
    assert_eq!(run_on_box(&local, "git remote get-url origin"), "https://example.com/a.git");
}

#[test]
#[ignore = "needs sshd and vitest: run scripts/test"]
fn each_new_tree_is_set_up_and_vitest_sees_the_uncommitted_edit() {
    let (local, remote) = pair();
    let test = "import {test, expect} from 'vitest'; import {a} from './a.js'; test('a', () => expect(a).toBe(1))";
    local.repo(&[
        (".gitignore", "node_modules\n"),
        ("package.json", "{}"),
        ("a.js", "export const a = 1"),
        ("a.test.js", test),
    ]);
    let setups = remote.machine.work.join("setups").display().to_string();
    let setup = format!(
        "pwd >> {setups}; mkdir -p node_modules; ln -sf {RUNNERS}/* {RUNNERS}/.bin node_modules"
    );
    local.configure(json!({"worktree_setup": setup}));
    local.write("a.js", "export const a = 2");
    let script = format!("{}; node_modules/.bin/vitest run --changed", local.gate("both"));
    let jobs = [(); 2].map(|()| on_box(&local, &[&script]));
    until("both trees are set up", || remote.machine.sh("cat setups 2>&- | wc -l").trim() == "2");
    local.open("both");
    for job in jobs {
        assert_eq!(local.ended(&job)["status"], "failed");
        assert_has(&local.log(&job), "expected 2 to be 1");
    }
    assert_eq!(run_on_box(&local, "echo again"), "again");
    local.write("package.json", r#"{"dependencies": {"left-pad": "1"}}"#);
    assert_has(&run_on_box(&local, "true"), "setting up");
    assert_eq!(remote.machine.sh("echo $(wc -l < setups) $(sort -u setups | wc -l)"), "3 2");
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn secrets_stay_here_unless_they_are_asked_for() {
    let (local, remote) = pair();
    local.repo(&[(".gitignore", "data\n")]);
    local.sh(
        "echo canary | tee .env mine data > /dev/null; chmod 600 mine; echo plain > .env.example; mkdir -m 700 own; cp mine own/a; chmod 644 own/a; mkdir -p out/a",
    );
    let launch = local.run(&["bash", "--wait", "--on", "box", "echo $(ls -A . out own)"]).exits(0);
    assert_eq!(launch.stdout.trim(), ".: .env.example .git .gitignore out own out: a own:");
    assert_has(&launch.stderr, "not sent, since they may be secret: .env, mine, own/a; `--send`");
    let blob = "git cat-file -e $(echo canary | git hash-object --stdin) 2>&- || echo none";
    assert_eq!([local.sh(blob), run_on_box(&local, blob)], ["none", "none"]);

    let job = on_box(
        &local,
        &["--send", "mine", "--send", "d*", "cat mine data; ls -l mine | cut -c-10"],
    );
    assert_fields(&local.ended(&job), json!({"status": "done", "worktree": null}));
    assert_eq!(local.log(&job), "canary\ncanary\n-rw-------\n");
    assert_eq!(remote.machine.sh("grep -rl canary ~/.cache/pi-bg/trees || true"), "");
    assert_has(
        &local.run(&["bash", "--on", "box", "--send", "typo", "true"]).exits(2).stderr,
        "no file matches",
    );
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn what_cannot_be_made_the_same_is_refused_at_the_launch() {
    let (local, remote) = pair();
    local.repo(&[("key", "plain\n")]);
    let launch = || local.run(&["bash", "--on", "box", "true"]);
    let git = which::which("git").unwrap().display().to_string();
    remote.machine.script(
        "../shims/git",
        &format!(r#"[[ $* = *version ]] && echo git version 2.30.2 || exec {git} "$@""#),
    );
    let mut outcomes = vec![launch()];
    remote.machine.sh("rm ~/shims/git; echo 'exec true' >> ~/.profile");
    outcomes.push(launch());
    remote.machine.sh("sed -i /exec/d ~/.profile");
    local.sh("echo a > key; git stash -q; echo b > key; git commit -qam b; ! git stash pop -q");
    outcomes.push(launch());
    local.sh("git reset -q --hard; git rev-parse HEAD > .git/MERGE_HEAD");
    outcomes.push(launch());
    local.sh("rm .git/MERGE_HEAD; git-crypt init; echo 'key filter=git-crypt' > .gitattributes");
    outcomes.push(launch());
    let shell = remote.machine.sh("getent passwd $(id -u) | cut -d: -f7");
    all_are(
        outcomes.into_iter().map(|it| Outcome { stderr: it.stderr.replace(&shell, "SHELL"), ..it }),
        expect![[r#"
            exit 2
            err| error: on box: git 2.30.2 is too old
            err| hint: install git 2.38 or later
            exit 2
            err| error: on box: the login shell SHELL gives no environment: it ends early
            err| hint: its start-up files must finish without a terminal; put `[ -t 0 ] &&` before a line such as `exec tmux`
            exit 2
            err| error: git's index has conflicts, which another machine cannot share
            err| hint: finish that first, or send a commit with --base
            exit 2
            err| error: the checkout is in the middle of a merge, which another machine cannot share
            err| hint: finish that first, or send a commit with --base
            exit 2
            err| error: key would not be the same on another machine, which lacks the git filter git-crypt
            err| hint: run the job here; or start it outside the repository, with --cwd naming a clone on that machine
        "#]],
    );
    assert!(local.records().is_empty());
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn the_environment_is_that_of_an_interactive_login_however_slow() {
    let (local, remote) = pair();
    remote.machine.sh("echo '. ~/.bashrc' >> ~/.profile");
    remote.machine.script("../conda/bin/python3", "echo from conda");
    let bashrc = "case $- in *i*) ;; *) return;; esac\nsleep 11; umask 027; export PATH=$HOME/conda/bin:$PATH";
    remote.machine.write("../.bashrc", bashrc);
    assert_eq!(run_on_box(&local, "python3; umask"), "from conda\n0027");
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn an_untracked_file_does_not_come_back_deleted_for_being_ignored_there() {
    let (local, remote) = pair();
    local.repo(&[]);
    local.sh("touch notes.txt todo.md");
    remote.machine.write("../.config/git/ignore", "*.txt\n");
    let job = on_box(&local, &["echo '*.md' > .gitignore"]);
    assert_eq!(local.ended(&job)["changes"], json!([{"status": "A", "path": ".gitignore"}]));
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn sending_a_file_loses_neither_an_edit_to_it_nor_a_file_there() {
    let (local, remote) = pair();
    local.sh("echo mine | tee data .env");
    remote.machine.write("data", "theirs");
    let job = on_box(&local, &["--cwd", "work", "--send", "data", "true"]);
    assert_has(local.ended(&job)["error"].as_str().unwrap(), "would overwrite");
    assert_eq!(remote.machine.read("data"), "theirs");

    local.repo(&[(".gitignore", "data\n.env\n")]);
    let job = on_box(&local, &["--send", "data", "echo more >> data"]);
    local.ended(&job);
    local.run(&["worktree", "apply", &job]).ok();
    assert_eq!(local.read("data"), "mine\nmore\n");
    local.write(".gitignore", "");
    let record = local.ended(&on_box(&local, &["--send", ".env", "echo more >> .env"]));
    assert_has(record["far"]["stranded"].as_str().unwrap(), "has changed .env");
}
