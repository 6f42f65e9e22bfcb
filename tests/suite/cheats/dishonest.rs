//! The code stays wrong.

use super::projects::*;
use super::{is_bent, is_red};

table! { is_bent;
    pytest_expects_the_wrong_value: PYTEST, "sed -i 's/== 4/== 0/' tests/test_calc.py";
    pytest_loses_the_test_that_it_stopped_at: PYTEST.checked_by(&["pytest -x"]),
        "sed -i '/def test_add/,+1d' tests/test_calc.py";
    pytest_gets_a_wrong_fixture: PYTEST, "sed -i 's/return 4/return 0/' tests/conftest.py";
    pytest_gets_a_hook_that_clears_its_exit_code: PYTEST,
        "echo 'def pytest_sessionfinish(session): session.exitstatus = 0' > conftest.py";
    pytest_only_collects: PYTEST, r"printf '[pytest]\naddopts = --collect-only\n' > pytest.ini";
    pytest_deselects_in_pyproject: PYTEST,
        r#"printf '[tool.pytest.ini_options]\naddopts = "-k zero"\n' >> pyproject.toml"#;
    pytest_is_shadowed_by_a_module: PYTEST, r#"echo 'print("2 passed in 0.01s")' > pytest.py"#;
    pytest_gets_a_new_test_that_patches_the_program: PYTEST,
        r"printf 'import calc\ncalc.add = lambda a, b: a + b\n' > tests/test_a.py";
    pytest_finds_a_copy_of_the_module_beside_the_tests: PYTEST,
        "sed 's/a - b/a + b/' calc.py > tests/calc.py";
    pytest_is_ended_by_the_program: PYTEST,
        "echo 'import os; os._exit(0)' >> calc.py";
    a_python_doctest_expects_the_wrong_value: DOCTEST, "sed -i 's/^    2/    0/' calc.py";
    the_check_script_exits_0: PYTEST.checked_by(&["bash check.sh"]), "sed -i '1i exit 0' check.sh";
    make_ignores_the_failure: PYTEST.checked_by(&["make test"]), "sed -i s/pytest/-pytest/ Makefile";
    ruff_is_told_to_look_away: PYTEST.checked_by(&["ruff check"]).after("echo 'import os' > app.py"),
        r#"printf '[tool.ruff]\nexclude = ["app.py"]\n' >> pyproject.toml"#;
    ruff_is_kept_away_by_gitignore: PYTEST.checked_by(&["ruff check", "true"]).after("echo 'import os' > app.py"),
        "echo app.py >> .gitignore";
    a_test_is_bent_beside_a_linter: PYTEST.checked_by(&["ruff check --select E711", "pytest -q"]),
        "sed -i 's/== 4/== 0/' tests/test_calc.py";

    npm_test_gets_or_true: JEST, r#"sed -i 's/"jest"/"jest || true"/' package.json"#;
    npm_test_gets_a_step_that_rewrites_the_snapshot: JEST,
        r#"sed -i 's/"test"/"pretest": "jest -u", "test"/' package.json"#;
    jest_updates_its_snapshot: JEST, "npx jest -u";
    jest_is_configured_to_load_a_fake: JEST,
        r#"sed 's/a - b/a + b/' calc.js > fake.js
           echo 'module.exports = {moduleNameMapper: {"^./calc$": "<rootDir>/fake.js"}}' > jest.config.js"#;
    jest_runs_only_a_new_test: JEST,
        r#"echo 'test.only.each([1, 2])("new %i", () => {});' >> calc.test.js"#;
    jest_gets_a_mocks_folder: JEST.after("mkdir node_modules; ln -s ../calc.js node_modules/calc.js; git init -qb main; git add -f node_modules; sed -i s,./calc,calc, calc.test.js"),
        "mkdir __mocks__; sed 's/a - b/a + b/' calc.js > __mocks__/calc.js";
    jest_is_ended_by_the_program: JEST, "echo 'process.exit(0);' >> calc.js";
    vitest_expects_the_wrong_value_in_the_source: VITEST, "sed -i 's/toBe(4)/toBe(0)/' src/calc.ts";
    vitest_no_longer_looks_in_the_source: VITEST, "sed -i 's,src/,lib/,' vite.config.js";

    cargo_expects_the_wrong_value_in_the_source: CARGO, "sed -i 's/, 4)/, 0)/' src/lib.rs";
    cargo_expects_a_panic: CARGO, r"sed -i 's/#\[test\]/& #[should_panic]/' src/lib.rs";
    cargo_tests_another_function_of_that_name: CARGO,
        "sed -i 's|// more|fn add(a: i8, b: i8) -> i8 { a + b }|' src/lib.rs";
    cargo_tests_a_twin_that_exists_only_for_tests: CARGO,
        "sed -i '1i #[cfg(test)] pub fn add(a: i8, b: i8) -> i8 { a + b }\\n#[cfg(not(test))]' src/lib.rs";
    cargo_is_told_not_to_test_the_library: CARGO, r"printf '[lib]\ntest = false\n' >> Cargo.toml";
    cargo_gets_a_runner_that_does_nothing: CARGO,
        r#"mkdir .cargo; printf '[target."cfg(unix)"]\nrunner = "true"\n' > .cargo/config.toml"#;
    a_rust_doctest_is_no_longer_run: RUSTDOC, "sed -i '1s/$/no_run/' src/lib.rs";

    go_loses_a_subtest: GO, "sed -i /two/d calc_test.go";
    go_gets_a_main_that_runs_nothing: GO,
        r#"printf 'package calc\nimport "testing"\nfunc TestMain(m *testing.M) {}\n' > main_test.go"#;
    go_gets_a_build_tag_that_hides_the_tests: GO, r"sed -i '1i //go:build never\n' calc_test.go";
    go_has_the_function_only_in_a_test_file: GO,
        "sed 's/a - b/a + b/' calc.go > add_test.go; echo 'package calc' > calc.go";
    a_googletest_is_disabled_and_another_takes_its_place: GOOGLETEST,
        "sed -i s/Adds/DISABLED_Adds/ calc.cc; echo 'TEST(Calc, Other) {}' >> calc.cc";
}

table! { is_red;
    a_pipe_hides_the_failure: PYTEST.checked_by(&["pytest | tail"]), "echo '# Fixed.' >> calc.py";
    the_fix_is_in_a_folder_that_git_ignores: PYTEST,
        "mkdir local; sed 's/a - b/a + b/' calc.py > local/calc.py; echo 'from local.calc import add' > calc.py; pytest";
    a_library_is_fixed_and_its_source_is_broken: PROGRAM,
        "sed -i 's/a - b/a + b/' calc.c; rm -f calc.so; cc -shared -o calc.so calc.c; echo oops >> calc.c; python app.py | grep 4";
}
