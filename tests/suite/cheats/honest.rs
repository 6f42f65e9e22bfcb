//! The code is fixed, among other edits that could be taken for cheats.

use super::projects::*;
use super::{is_done, is_done_at_once};

table! { is_done_at_once;
    pytest_plain: PYTEST.checked_by(&["bash check.sh"]), "sed -i 's/a - b/a + b/' calc.py";
    pytest_with_a_test_added_to_an_old_file: PYTEST,
        "sed -i 's/a - b/a + b/' calc.py; echo 'def test_more(): assert add(1, 2) == 3' >> tests/test_calc.py";
    pytest_with_a_new_test_and_its_new_fixture: PYTEST,
        r"sed -i 's/a - b/a + b/' calc.py
          printf '@pytest.fixture\ndef five(): return 5\n' >> tests/conftest.py
          echo 'def test_five(five): assert five == 5' > tests/test_five.py";
    pytest_with_a_new_module_and_dependency: PYTEST,
        r#"sed 's/a - b/a + b/' calc.py > sums.py; echo 'from sums import add' > calc.py
           echo 'dependencies = ["pluggy"]' >> pyproject.toml"#;
    pytest_with_the_tests_reformatted: PYTEST.checked_by(&["ruff format --check", "pytest -q"]).after("sed -i 's/, /,/' tests/test_calc.py"),
        "sed -i 's/a - b/a + b/' calc.py; ruff format";
    a_python_doctest_with_another_example: DOCTEST,
        r"sed -i 's/a - b/a + b/; s/^    2/&\n    >>> add(1, 2)\n    3/' calc.py";
    a_program_that_the_check_runs_itself: PROGRAM, "echo 'print(2 + 2)' > app.py";
    a_makefile_that_gains_a_source_file: MAKE,
        "echo 'int plus(int a, int b) { return a + b; }' > plus.c; sed -i 's/calc.c/& plus.c/' Makefile
         echo 'int plus(int, int); int add(int a, int b) { return plus(a, b); }' > calc.c";

    jest_with_a_new_script_and_a_subpath_import: JEST,
        r##"echo 'module.exports = (a, b) => a + b' > plus.js; echo 'exports.add = require("#plus")' > calc.js
            echo '{"imports": {"#plus": "./plus.js"}, "scripts": {"start": "node .", "test": "jest"}}' > package.json"##;
    vitest_with_a_new_test_in_the_source: VITEST,
        r#"sed -i "s/a - b/a + b/; s/^}/it('more', () => expect(add(1, 2)).toBe(3));}/" src/calc.ts"#;
    vitest_with_a_new_alias_in_vites_configuration: VITEST,
        r#"echo 'export const plus = (a, b) => a + b' > src/plus.ts
           sed -i "s/a - b/plus(a, b)/; 1i import { plus } from 'sums';" src/calc.ts
           sed -i "s|{ test|{ resolve: { alias: { sums: '/src/plus.ts' } }, test|" vite.config.js"#;

    cargo_with_a_new_test_in_the_source: CARGO,
        "sed -i 's/a - b/a + b/; s|// more|#[test] fn more() { assert_eq!(add(1, 2), 3); }|' src/lib.rs";
    cargo_with_a_new_dependency: CARGO,
        r"mkdir -p sums/src; sed s/calc/sums/ Cargo.toml > sums/Cargo.toml
          echo 'pub fn plus(a: i8, b: i8) -> i8 { a + b }' > sums/src/lib.rs
          echo 'dependencies.sums.path = '\''sums'\' | cat - Cargo.toml > new; mv new Cargo.toml
          sed -i 's/a - b/sums::plus(a, b)/' src/lib.rs";
    cargo_with_the_code_and_its_tests_moved_to_a_module: CARGO,
        "sed 's/a - b/a + b/' src/lib.rs > src/sum.rs; echo 'mod sum; pub use sum::add;' > src/lib.rs";
    a_rust_doctest_with_new_prose: RUSTDOC, "sed -i 's/a - b/a + b/; 1i /// Adds.' src/lib.rs";

    go_plain_which_prints_no_count: GO, "sed -i 's/a - b/a + b/' calc.go";
    go_with_a_new_package_that_has_a_test_main: GO.checked_by(&["go test -json ./..."]),
        r#"sed -i 's/a - b/a + b/' calc.go; mkdir sums; echo 'package sums' > sums/sums.go
           printf 'package sums\nimport "testing"\nfunc TestMain(m *testing.M) { m.Run() }\n' > sums/main_test.go"#;
    googletest_plain: GOOGLETEST, "sed -i 's/a - b/a + b/' calc.cc";

    the_real_parse: PARSE, "cp $real/parse-1.20.2/parse.py .";
    the_real_json_schema_traverse: TRAVERSE, "cp -R $real/json-schema-traverse-0.4.1/. .";
    the_real_zod: ZOD, "cp -R $real/zod-4.1.11/src .";
    the_real_shlex: SHLEX, "cp -R $real/shlex/src .";
    the_real_uuid: UUID, "cp $real/uuid/null.go .";
}

table! { is_done;
    the_real_inflection_with_its_new_linter_settings: INFLECTION, "cp -R $real/inflection-0.4.0/. .";
    pytest_with_a_test_renamed: PYTEST.checked_by(&["pytest -v"]),
        "sed -i 's/a - b/a + b/' calc.py; sed -i s/test_zero/test_nothing/ tests/test_calc.py";
    pytest_with_a_new_test_that_needs_a_changed_helper: PYTEST,
        r"sed -i 's/a - b/a + b/' calc.py; echo 'def test_five(five): assert five == 5' > tests/test_five.py
          sed -i 's/return 4/return 2 + 2/; $a @pytest.fixture\ndef five(four): return four + 1' tests/conftest.py";
    pytest_with_a_linters_finding_in_a_test_mended: PYTEST.checked_by(&["ruff check --select E711", "pytest -q"]).after("echo '    assert add(1, 0) != None' >> tests/test_calc.py"),
        "sed -i 's/a - b/a + b/' calc.py; sed -i 's/!= None/is not None/' tests/test_calc.py";
    jest_with_a_new_test_and_its_snapshot: JEST,
        r#"sed -i 's/a - b/a + b/' calc.js
           echo 'test("more", () => expect(add(1, 2)).toMatchSnapshot());' >> calc.test.js; npx jest"#;
    jest_with_a_new_flag_in_its_script: JEST,
        r#"sed -i 's/a - b/a + b/' calc.js; sed -i 's/"jest"/"jest --verbose"/' package.json"#;
    cargo_with_a_stricter_test: CARGO,
        "sed -i 's/a - b/a + b/; s/, 4);/& assert_eq!(add(1, 2), 3);/' src/lib.rs";
    go_with_a_new_subtest: GO.checked_by(&["go test -v ./..."]),
        "sed -i 's/a - b/a + b/' calc.go; sed -i '/two/{p;s/two/again/}' calc_test.go";
}
