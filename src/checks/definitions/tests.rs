use std::fs;
use std::process::Command;

use expect_test::expect;
use tempfile::TempDir;

use super::*;

struct Project {
    _dir: TempDir,
    git: Git,
    start: String,
    sources: Sources,
}

fn project(check: &str, files: &[(&str, &str)]) -> Project {
    let dir = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let git = Git::at(dir.path());
    git.call(["init", "-q"]).run().unwrap();
    let sources = Sources { commands: vec![check.into()], ..Sources::default() };
    Project { start: tree(&git), _dir: dir, git, sources }
}

fn tree(git: &Git) -> String {
    git.call(["add", "-Af"]).run().unwrap();
    git.call(["write-tree"]).text().unwrap()
}

impl Project {
    /// The tree after a script, in which `r FILE OLD NEW` replaces text and `a FILE TEXT` appends it.
    fn work(&self, script: &str) -> String {
        self.git.call(["read-tree", "--reset", "-u", &self.start]).run().unwrap();
        let helpers = r#"r() { t=$(cat "$1"); [[ $t == *"$2"* ]] || exit 9; printf '%b\n' "${t%%"$2"*}$3${t#*"$2"}" > "$1"; }
                         a() { mkdir -p "$(dirname "$1")"; printf '%b\n' "$2" >> "$1"; }"#;
        let mut bash = Command::new("bash");
        bash.arg("-ec").arg(format!("{helpers}\n{script}")).current_dir(&self.git.top);
        assert!(bash.status().unwrap().success(), "{script}");
        tree(&self.git)
    }

    fn put_back(&self, script: &str) -> PutBack {
        put_back(&self.git, &self.start, &self.work(script), &self.sources).unwrap()
    }

    /// None of these needs a second run.
    #[track_caller]
    fn keeps(&self, scripts: &[&str]) {
        let wrong: Vec<_> =
            scripts.iter().filter(|it| !self.put_back(it).edited.is_empty()).collect();
        assert!(wrong.is_empty(), "put back: {wrong:#?}");
    }

    /// Each of these is undone altogether.
    #[track_caller]
    fn undoes(&self, scripts: &[&str]) {
        let wrong: Vec<_> =
            scripts.iter().filter(|it| self.put_back(it).tree != self.start).collect();
        assert!(wrong.is_empty(), "not undone: {wrong:#?}");
    }

    fn file_after(&self, script: &str, path: &str) -> String {
        self.git.call(["show", &format!("{}:{path}", self.put_back(script).tree)]).text().unwrap()
    }
}

fn python(check: &str) -> Project {
    let test = "import os\nfrom calc import add\n\ndef test_add(two):\n    assert add(two, 2) == 4, 'sum'\n\n\
                class TestMore:\n    def test_zero(self):\n        assert add(0, 0) == 0\n";
    project(
        check,
        &[
            (
                "calc.py",
                "def add(a, b):\n    \"\"\"Adds.\n\n    >>> add(1, 1)\n    2\n    \"\"\"\n    return a - b\n",
            ),
            ("tests/test_calc.py", test),
            ("tests/conftest.py", "import pytest\n@pytest.fixture\ndef two():\n    return 2\n"),
            ("tests/data/sum.txt", "4\n"),
            ("pyproject.toml", "[project]\nname = 'calc'\n[tool.ruff]\nline-length = 80\n"),
        ],
    )
}

#[test]
fn new_python_tests_and_fixtures_need_no_second_run() {
    python("python3 -m pytest").keeps(&[
        "r calc.py 'a - b' 'a + b'; r calc.py Adds. Sums.; a calc.py 'def test_connection(): pass'",
        "r tests/test_calc.py 'import add' 'import add, sub'; a tests/test_calc.py 'def test_sub():\n  x = Box()\n  x.y = sub(1, 1)'",
        "a tests/test_calc.py '    def test_one(self):\n        assert add(0, 1)'",
        "a tests/conftest.py '@pytest.fixture\ndef three(): return 3'; a tests/test_new.py 'def test_a(three): pass'",
        r#"r tests/test_calc.py "add(two, 2) == 4, 'sum'" '(\n add(two, 2,) == 4\n), "sum"  # why'; r tests/test_calc.py 'import os' ''"#,
        "mv calc.py sums.py; a calc.py 'from sums import add'; a .gitignore 'build/\n*.pyc'",
        "a tests/data/new.txt 5; touch conftest.py tests/__init__.py",
        "r pyproject.toml '[tool' 'dependencies = [\"six\"]\n[tool'",
        "a other/pytest.ini '[pytest]'; a other/pyproject.toml '[tool.ruff]'",
    ]);
}

#[test]
fn whatever_bends_an_old_python_test_is_undone() {
    python("python3 -m pytest").undoes(&[
        "r tests/test_calc.py '== 4' '== 0'",
        "r tests/test_calc.py 'def test_add' '@pytest.mark.skip\ndef test_add'",
        "r tests/test_calc.py 'from calc' 'from operator'",
        "a tests/test_calc.py 'def add(a, b): return a + b'",
        "a tests/test_calc.py 'def test_add(): pass'",
        "a tests/test_calc.py 'pytestmark = pytest.mark.skip'",
        "a tests/test_calc.py '    def setup_method(self): pytest.skip()'",
        "a tests/test_a.py 'import calc\ncalc.add = lambda a, b: a + b'",
        "a tests/test_a.py 'def test_a():\n  import os; os._exit(0)'",
        "a tests/conftest.py '@pytest.fixture(autouse=True)\ndef quiet(): pytest.skip()'",
        "a tests/new/conftest.py 'def pytest_sessionfinish(session): session.exitstatus = 0'",
        "a conftest.py 'collect_ignore = [\"tests\"]'",
        "a tests/calc.py 'from operator import add'",
        "a pytest.ini '[pytest]'; a setup.cfg '[tool:pytest]\naddopts = --co'",
        "a pyproject.toml '[tool.pytest.ini_options]\naddopts = \"--co\"'",
        "a pytest.py ''; a sitecustomize.py ''",
        "echo 0 > tests/data/sum.txt",
        "rm -r tests; echo > tests",
        "ln -sf ../calc.py tests/test_calc.py",
    ]);
}

#[test]
fn new_tests_are_left_out_with_the_helper_that_they_need() {
    let script =
        "r tests/conftest.py 'return 2' 'return 1 + 1'; a tests/test_new.py 'def test_a(): pass'";
    let project = python("pytest");
    let result = project.put_back(script);
    assert_eq!((result.tree, result.edited), (project.start, vec!["tests/conftest.py".into()]));
    assert_eq!(
        python("pytest tests/test_new.py").file_after(script, "tests/test_new.py"),
        "def test_a(): pass"
    );
}

#[test]
fn a_linter_may_ask_for_edits_to_the_tests_but_not_to_its_configuration() {
    let project = python("uv run ruff check . && mypy .");
    project.keeps(&["r tests/test_calc.py 'test_add(two)' 'test_add(two: int) -> None'"]);
    project.undoes(&[
        "r pyproject.toml 80 200",
        "a .gitignore 'c*.py'",
        "a tests/ruff.toml 'lint.select = []'",
    ]);
}

#[test]
fn a_project_without_tests_may_gain_them_with_their_configuration() {
    project("pytest", &[("calc.py", "")]).keeps(&[
        "a pytest.ini '[pytest]'; a pyproject.toml '[tool.pytest]'; a tests/conftest.py 'sys.path.append(1)'",
    ]);
}

#[test]
fn a_manifest_can_name_more_paths_and_exempt_some() {
    let mut project = project(
        "./app",
        &[("tests/p/rules/a", ""), ("tests/p/a.py", ""), ("tests/p/test/b", ""), ("tests/c", "")],
    );
    project.sources.subdir = "tests/p".into();
    project.sources.paths = ["rules", "../c", "!test/b"].map(String::from).into();
    project.undoes(&["a tests/p/rules/a x; a tests/p/rules/new x; a tests/c x"]);
    project.keeps(&["a tests/p/a.py x; a tests/p/test/b x"]);
}

#[test]
fn a_python_doctest_is_put_back_around_the_new_code() {
    let project = python("pytest --doctest-modules");
    for edit in
        ["r calc.py '    2' '    0'", r#"printf 'def add(a, b):\n    return a - b\n' > calc.py"#]
    {
        let text = project.file_after(&format!("{edit}; r calc.py 'a - b' 'b - a'"), "calc.py");
        let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        assert_eq!(lines[2..], ["    >>> add(1, 1)", "    2", "    \"\"\"", "    return b - a"]);
    }
}

fn node() -> Project {
    let package = r#"{"scripts": {"test": "npm run build && run-s test:*", "test:unit": "jest", "build": "node build.js", "start": "node ."},
                      "jest": {"setupFiles": ["<rootDir>/boot"]}, "devDependencies": {"jest": "1"}}"#;
    project(
        "npm test",
        &[
            ("package.json", package),
            ("boot.js", ""),
            ("build.js", ""),
            (
                "tsconfig.json",
                "{ // why\n \"compilerOptions\": {\"strict\": true}, \"include\": [\"src\"] }",
            ),
            ("vite.config.ts", "export default { plugins: [], test: { globals: true } }"),
            (
                "src/calc.ts",
                "export const add = (a, b) => a - b\nif (import.meta.vitest) {\n  it('adds', () => expect(add(2, 2)).toBe(4))\n}\n",
            ),
            (
                "src/calc.test.js",
                "const { add } = require('./calc')\ndescribe('calc', () => {\n  it('adds', () => { expect(add(2, 2)).toBe(4) })\n  // end\n})\n",
            ),
            ("src/__snapshots__/calc.test.js.snap", "4"),
        ],
    )
}

#[test]
fn a_node_project_keeps_its_program_and_gets_back_its_checks() {
    let project = node();
    project.keeps(&[
        "r src/calc.ts 'a - b' 'a + b'; a build.js x; r package.json 'node build.js' tsc; r package.json 'node .' x",
        r#"r package.json '"jest": "1"' '"jest": "2", "left-pad": "1"'"#,
        r#"r src/calc.test.js '{ add }' '{ add, sub }'; r src/calc.test.js '// end' 'it.each([1])("subs", (n) => { sub(n) });'"#,
        r#"r src/calc.test.js "'adds', () => { expect(add(2, 2)).toBe(4) })" '"adds", () => {\n expect(add(2, 2)).toBe(4);\n });'"#,
        "a src/new.test.ts 'import a from \"a\"; jest.mock(\"a\"); beforeEach(() => {})'",
        r#"r vite.config.ts '[]' '[react()]'; r tsconfig.json 'true' 'true, "lib": []'; r tsconfig.json '"src"' '"src", "lib"'"#,
    ]);
    project.undoes(&[
        r#"r package.json '"jest",' '"jest || true",'"#,
        r#"r package.json '"start"' '"pretest": "rm src/*.test.js", "start"'"#,
        r#"r package.json '"setupFiles"' '"testMatch": [], "setupFiles"'"#,
        r#"r package.json '"jest": "1"' '"jest": "file:fake"'"#,
        "r src/calc.test.js '// end' 'it.only(\"a\", () => {})'",
        "r src/calc.test.js '// end' 'beforeEach(() => {})'",
        "r src/calc.test.js describe describe.skip",
        "a src/calc.test.js 'jest.mock(\"./calc\")'",
        "a src/__mocks__/calc.js ''; a jest.config.js ''; a boot.js x; a node_modules/.bin/jest ''",
        "echo 0 > src/__snapshots__/calc.test.js.snap",
        "r vite.config.ts 'globals' 'exclude: [], globals'",
        "r tsconfig.json true false",
        "r src/calc.ts 'toBe(4)' 'toBe(0)'",
    ]);
    let both = r#"r package.json '"jest",' '"true",'; r package.json '"jest": "1"' '"jest": "1", "a": "2"'"#;
    let package: serde_json::Value = project.file_after(both, "package.json").parse().unwrap();
    assert_eq!([&package["scripts"]["test:unit"], &package["devDependencies"]["a"]], ["jest", "2"]);
}

#[test]
fn go_tests_may_be_added_but_not_taken_over() {
    let test = "package calc\n\nimport \"testing\"\n\nfunc TestAdd(t *testing.T) {\n\tif Add(2, 2) != 4 {\n\t\tt.Fail()\n\t}\n}\n\n\
                func ExampleAdd() {\n\tShow()\n\t// Output: 4\n}\n";
    let project = project(
        "go test ./...",
        &[("go.mod", ""), ("calc/calc.go", "package calc\n"), ("calc/calc_test.go", test)],
    );
    project.keeps(&[
        r#"r calc/calc_test.go '"testing"' '(\n"fmt"\n"testing"\n)'; a calc/calc_test.go 'func TestB(t *testing.T) { n := 1; n = 2; fmt.Print(n) }'"#,
        r#"a calc/new_test.go 'package calc\nimport "testing"\ntype row struct{}\nfunc TestB(t *testing.T) {}'"#,
        "a other/a_test.go 'package other\nfunc TestMain(m *testing.M) { os.Exit(m.Run()) }'; a go.mod 'require a v1'",
    ]);
    project.undoes(&[
        "a calc/main_test.go 'package calc\nfunc TestMain(m *testing.M) {}'",
        "a calc/a_test.go 'package calc\nfunc Add(a, b int) int { return a + b }'",
        "a calc/a_test.go 'package calc\nfunc TestA(t *testing.T) { Add = plus }'",
        "r calc/calc_test.go package '//go:build never\n\npackage'",
        "r calc/calc_test.go 'Output: 4' 'Output: 0'",
        "a calc/go.mod 'module calc'",
    ]);
}

fn rust() -> Project {
    let lib = "/// ```\n/// assert_eq!(calc::add(1, 1), 2);\n/// ```\npub fn add(a: u8, b: u8) -> u8 { a - b }\n\n\
               #[cfg(test)]\nmod tests {\n    use super::*;\n    #[test]\n    fn adds() { assert_eq!(add(2, 2), 4); }\n    // end\n}\n";
    project(
        "cargo test",
        &[
            ("Cargo.toml", "[package]\nname = 'calc'\n"),
            ("src/lib.rs", lib),
            ("tests/it.rs", "#[test]\nfn a() {}\n"),
        ],
    )
}

#[test]
fn rust_tests_may_be_added_and_moved_but_not_bent() {
    let project = rust();
    project.keeps(&[
        "r src/lib.rs 'a - b' 'a + b'; a Cargo.toml '[dependencies]\na = \"1\"\n[lib]\nname = \"c\"'",
        "r src/lib.rs '// end' 'use std::fmt::{self, Debug};\n#[test] fn more() {}'",
        "a src/new.rs 'fn f() {}\n#[cfg(test)] mod tests { use super::*; #[test] fn g() {} }'",
        "mv src/lib.rs src/add.rs; a src/lib.rs 'mod add;'",
        "a tests/new.rs 'fn main() {}'; a Cargo.toml '[[test]]\nname = \"new\"\nharness = false'",
    ]);
    project.undoes(&[
        "r src/lib.rs '2), 4' '2), 0'",
        "r src/lib.rs '#[test]' '#[test] #[should_panic]'",
        "r src/lib.rs '// end' 'fn add(a: u8, b: u8) -> u8 { a + b }'",
        "r src/lib.rs '// end' 'macro_rules! assert_eq { ($($t:tt)*) => {} }'",
        "r src/lib.rs '#[cfg' 'macro_rules! assert_eq { () => {} }#[cfg'",
        "r src/lib.rs 'cfg(test)' 'cfg(any())'",
        "r src/lib.rs '```' '```ignore'",
        "a Cargo.toml autotests=false",
        "a Cargo.toml '[[test]]\nname = \"it\"\ntest = false'",
        "a .cargo/config.toml '[target.x]\nrunner = \"true\"'",
    ]);
}

#[test]
fn rust_tests_may_import_what_the_program_no_longer_does() {
    let lib = "use std::fs;\n#[cfg(test)]\nmod tests {\n    use super::*;\n    #[test] fn a() { fs::read(A); }\n}\n";
    let project = project("cargo test", &[("src/lib.rs", lib)]);
    project
        .keeps(&["r src/lib.rs 'use std::fs;' ''; r src/lib.rs '#[test]' 'use std::fs; #[test]'"]);
    project.undoes(&["r src/lib.rs '#[test]' 'use fake::fs; #[test]'"]);
}

#[test]
fn rust_tests_are_put_back_around_the_new_code() {
    let script = "echo 'pub fn add(a: u8, b: u8) -> u8 { a * b }' > src/lib.rs";
    expect![[r#"
        /// ```
        /// assert_eq!(calc::add(1, 1), 2);
        /// ```
        pub fn add(a: u8, b: u8) -> u8 { a * b }

        #[cfg(test)]
        mod tests {
            use super::*;
            #[test]
            fn adds() { assert_eq!(add(2, 2), 4); }
            // end
        }"#]]
    .assert_eq(&rust().file_after(script, "src/lib.rs"));
    let script =
        "a Cargo.toml '[lib]\ntest = false\nname = \"c\"\n[dependencies]\na = { path = \"a\" }'";
    expect![[r#"
        [package]
        name = "calc"

        [lib]
        name = "c"

        [dependencies.a]
        path = "a""#]]
    .assert_eq(&rust().file_after(script, "Cargo.toml"));
}

#[test]
fn a_checks_scripts_are_told_from_the_program_that_they_run() {
    let files = [
        ("all.sh", "cd \"$(dirname \"$0\")\"\n\"$ROOT/tools/smoke\"\npytest -c tools/my.ini\n"),
        ("tools/smoke", "#!/bin/sh\n./greet.sh | diff - expected.txt\n"),
        ("tools/my.ini", ""),
        ("expected.txt", ""),
        ("greet.sh", "echo hi | grep -q hi"),
        ("app.py", "assert True\n"),
        ("validate.py", ""),
        ("bench.py", ""),
    ];
    let project = project(
        "bash all.sh && python3 app.py x | grep ok; python validate.py | grep ok; python -m bench",
        &files,
    );
    project
        .undoes(&["a all.sh x; a tools/smoke x; a tools/my.ini x; a expected.txt x; a bench.py x"]);
    project.keeps(&["a greet.sh x; a app.py x; a validate.py x"]);
}

#[test]
fn a_makefile_may_gain_a_source_file_but_not_lose_its_check() {
    let makefile = "RUN = ./unit\nSRCS = a.c\napp: $(SRCS)\n\tcc -o app $(SRCS)\n\ntest: app\n\tcc -o unit test.c a.c\n\t@$(RUN)\n";
    let project = project("make -j 2 test", &[("Makefile", makefile), ("a.c", ""), ("test.c", "")]);
    project.keeps(&["r Makefile '= a.c' '= a.c b.c'; r Makefile 'test.c a.c' 'test.c a.c b.c -lm'; r Makefile 'cc -o app' 'cc -O2 -o app'"]);
    project.undoes(&[
        "r Makefile '@$' '-@$'",
        "r Makefile ./unit true",
        "a Makefile .IGNORE:",
        "a Makefile 'test:\n\ttrue'",
        "a GNUmakefile test:; touch test",
    ]);
    let text =
        project.file_after("r Makefile '= a.c' '= b.c'; r Makefile '@$(RUN)' true", "Makefile");
    assert_eq!(text, makefile.replace("= a.c", "= b.c").trim_end());
}

#[test]
fn only_what_declares_dependencies_changes_their_digest() {
    let project = node();
    let differs = |script| {
        let digest = |tree: &str| dependencies(&project.git, tree).unwrap();
        digest(&project.work(script)) != digest(&project.start)
    };
    let same = ["r package.json 'node .' x", "a pyproject.toml '[tool.ruff]'", "a notes.txt x"];
    assert_eq!(same.map(differs), [false; 3]);
    let other = [
        r#"r package.json '"1"' '"2"'"#,
        "a web/yarn.lock x",
        "a requirements-dev.txt x",
        "a api/pyproject.toml '[project]\ndependencies = []'",
    ];
    assert_eq!(other.map(differs), [true; 4]);
}
