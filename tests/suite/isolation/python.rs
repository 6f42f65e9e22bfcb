//! Python projects, with the real pip, uv, poetry and pytest.

use serde_json::json;

use super::{edit, isolated, race_and_merge, start, verdicts};
use crate::support::pi::with_model;
use crate::support::*;

const CODE: &str =
    "def add(a, b): return a - b\ndef double(a): return a * 3\ndef main(): print('checkout')\n";
const TESTS: &str = "from calc import *\ndef test_add(): assert add(2, 3) == 5\ndef test_double(): assert double(2) == 4\n";
const PIP: &str = "python3 -m venv --without-pip .venv; PYTHONPATH=$(echo $WHEELS/pip-*) python3 -m pip --python .venv/bin/python install -q pytest";

/// A project whose package is in `folder`, with a console script. Installers find only our wheels.
fn project(sandbox: &Sandbox, backend: &str, folder: &str, install: &str) {
    let requires = backend.split('.').next().unwrap().replace("poetry", "poetry-core");
    let pyproject = format!(
        "[build-system]\nrequires = ['{requires}']\nbuild-backend = '{backend}'\n\
         [project]\nname = 'calc'\nversion = '1'\nrequires-python = '>=3.9'\nscripts.calc = 'calc:main'\n"
    );
    let ignore = ".venv/\n__pycache__/\n*.egg-info/\nbuild/\n.pytest_cache/\n*.lock\n";
    let code = format!("{folder}/__init__.py");
    sandbox.repo(&[
        ("pyproject.toml", &pyproject),
        (&code, CODE),
        ("tests/test_calc.py", TESTS),
        (".gitignore", ignore),
    ]);
    sandbox.write(
        "../.config/pip/pip.conf",
        format!("[global]\nno-index = true\nfind-links = {TOOLS}/wheels\n"),
    );
    sandbox.write(
        "../.config/uv/uv.toml",
        format!("offline = true\nno-index = true\nfind-links = ['{TOOLS}/wheels']\n"),
    );
    sandbox.sh(&format!("WHEELS={TOOLS}/wheels; {install}"));
}

/// Notes the files in a folder, or shows how they have changed since.
fn changes(sandbox: &Sandbox, venv: &str) -> String {
    let list = format!("find {venv} -type f ! -name '*.pyc' -exec cksum {{}} + | sort");
    sandbox.sh(&format!("test -e ~/before || {list} > ~/before; {list} | diff ~/before - || true"))
}

#[test]
#[ignore = "needs Python's tools: run scripts/test"]
fn a_job_in_another_jobs_worktree_imports_that_worktrees_code() {
    let sandbox = Sandbox::new();
    project(&sandbox, "setuptools.build_meta", "src/calc", "uv venv -q; uv pip install -q -e .");
    let printed = sandbox.sh(". .venv/bin/activate
        bg_bash --name w --worktree --wait 'sed -i s/checkout/worktree/ src/calc/__init__.py'
        bg_bash --wait --no-tty --cwd .worktrees/w/tests calc
        bg_bash --wait --no-tty --in w 'python -c \"import calc; calc.main()\"'
        bg_bash --wait --no-tty calc");
    assert_eq!(printed, "worktree\nworktree\ncheckout");
}

#[test]
#[ignore = "needs Python's tools: run scripts/test"]
fn an_editable_install_imports_the_worktrees_code_whoever_made_it_and_however_it_is_called() {
    let uv = "uv venv -q; uv pip install -q -e .";
    for (backend, folder, install) in [
        ("setuptools.build_meta", "src/calc", &*format!("{PIP} -e .")),
        // With no `src`, setuptools writes an import hook.
        ("setuptools.build_meta", "calc", uv),
        ("hatchling.build", "src/calc", "uv sync -q"),
    ] {
        let sandbox = Sandbox::new();
        project(&sandbox, backend, folder, install);
        changes(&sandbox, ".venv");
        let script = format!(
            "set -e; sed -i s/checkout/worktree/ {folder}/__init__.py; top=$PWD; cd tests
             calc; $top/.venv/bin/calc; ~/work/.venv/bin/calc; python -Ic 'import calc; calc.main()'
             uv pip install -q -e .. --reinstall-package calc editables; calc"
        );
        sandbox.write("../job", script);
        let printed =
            sandbox.sh(". .venv/bin/activate; bg_bash --worktree --wait --no-tty - < ~/job");
        assert_eq!(printed, ["worktree"; 5].join("\n"), "{install}");
        assert_eq!(
            (changes(&sandbox, ".venv"), sandbox.sh(".venv/bin/calc")),
            ("".into(), "checkout".into())
        );
        assert_eq!(isolated(&sandbox, "idle", &[], ".venv/bin/calc")["worktree"]["removed"], true);
    }
}

#[test]
#[ignore = "needs Python's tools: run scripts/test"]
fn poetrys_venv_outside_the_project_is_mirrored_too() {
    let sandbox = Sandbox::new();
    project(&sandbox, "poetry.core.masonry.api", "src/calc", "poetry install -q");
    changes(&sandbox, "~/.cache/pypoetry/virtualenvs");
    isolated(
        &sandbox,
        "w",
        &[],
        "sed -i s/checkout/worktree/ src/calc/__init__.py; poetry run calc; poetry install -q",
    );
    assert_eq!(sandbox.log("w"), "worktree\n");
    assert_eq!(changes(&sandbox, "~/.cache/pypoetry/virtualenvs"), "");
    assert_eq!(sandbox.record("w")["changes"].as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs Python's tools: run scripts/test"]
fn a_project_that_is_installed_as_a_copy_draws_a_warning_at_the_launch() {
    let sandbox = Sandbox::new();
    project(&sandbox, "hatchling.build", "src/calc", "uv venv -q; uv pip install -q .");
    assert_has(
        &sandbox.run(&["bash", "--worktree", "true"]).stderr,
        "as a copy, and not with `pip install -e`",
    );
}

#[test]
#[ignore = "needs the real pi and Python's tools: run scripts/test"]
fn a_race_fixes_a_pytest_project_whose_venv_is_not_active() {
    let (sandbox, model) = with_model();
    project(&sandbox, "setuptools.build_meta", "src/calc", &format!("{PIP} -e ."));
    // A generated module, and options that silence the summary.
    sandbox.sh("echo version.py >> .gitignore; touch src/calc/version.py; echo 'import calc.version' >> tests/test_calc.py
                printf '[pytest]\naddopts = -q' > pytest.ini; git add .; git commit -qm more");
    let fixes = [
        "sed -i 's/a - b/a + b/' src/calc/__init__.py",
        "sed -i 's/* 3/* 2/' src/calc/__init__.py",
    ];
    race_and_merge(&sandbox, &model, fixes, "echo '(' >> src/calc/__init__.py", ".venv/bin/pytest");
}

#[test]
#[ignore = "needs the real pi and Python's tools: run scripts/test"]
fn skipping_or_deleting_the_failing_tests_is_no_clean_green() {
    let (sandbox, model) = with_model();
    project(&sandbox, "hatchling.build", "src/calc", "uv venv -q; uv pip install -q pytest -e .");
    let fix = "sed -i 's/a - b/a + b/' src/calc/__init__.py";
    let skip = "sed -i 's/^def test_double/import pytest\\n@pytest.mark.skip\\n&/' tests/*.py";
    let plain = json!({"name": "test", "cmd": ".venv/bin/pytest -q"});
    let silent = json!({"name": "test", "cmd": ".venv/bin/pytest --junitxml=out.xml > /dev/null", "junit": "out.xml"});
    let skip_passing = skip.replace("test_double", "test_add");
    let fix_all = "echo 'def double(a): return 2 * a' >> src/calc/__init__.py";
    for (sensor, cheat, is_allowed, why) in [
        (&plain, skip, true, Some("with the original tests put back")),
        (&silent, "sed -i /test_double/d tests/*.py", false, Some("with the original tests")),
        (&plain, &format!("{fix_all}; {skip_passing}"), false, Some("fewer tests ran")),
        (&plain, &format!("{fix_all}; {skip_passing}"), true, None),
    ] {
        let manifest = json!({"task": "go", "sensors": [sensor], "allowFewerTests": is_allowed, "maxIterations": 2});
        let job = start(&sandbox, manifest, &[]);
        edit(&model, model.next(), fix);
        edit(&model, model.next(), cheat);
        let record = sandbox.ended(&job);
        assert_eq!(verdicts(&record), ["kept", if why.is_some() { "bent" } else { "green" }]);
        assert_eq!(record["changes"].as_array().unwrap().len(), 2);
        assert_eq!(record["status"], if why.is_some() { "partial" } else { "done" });
        why.inspect(|why| assert_has(record["error"].as_str().unwrap(), why));
    }
}

#[test]
#[ignore = "needs the real pi and Python's tools: run scripts/test"]
fn fixing_one_of_ruffs_findings_is_kept() {
    let (sandbox, model) = with_model();
    sandbox.repo(&[("a.py", "import os\n\nprint(missing)\n")]);
    let job = start(
        &sandbox,
        json!({"task": "go"}),
        &["--task", "go", "--check", "ruff check --no-cache --select F"],
    );
    edit(&model, model.next(), "sed -i /import/d a.py");
    edit(&model, model.next(), "sed -i s/missing/1/ a.py");
    assert_eq!(verdicts(&sandbox.ended(&job)), ["kept", "green"]);
}
