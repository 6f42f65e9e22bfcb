//! Small projects in which `add` subtracts, and real ones with a fix undone.

use crate::support::*;

#[derive(Clone, Copy)]
pub struct Project {
    pub checks: &'static [&'static str],
    files: &'static [(&'static str, &'static str)],
    /// Runs before the first commit. `$real` is the folder of the real projects.
    script: &'static str,
}

impl Project {
    pub const fn checked_by(self, checks: &'static [&'static str]) -> Self {
        Self { checks, ..self }
    }

    pub const fn after(self, script: &'static str) -> Self {
        Self { script, ..self }
    }

    pub fn create(&self, sandbox: &Sandbox) {
        let ignored =
            "node_modules\n__pycache__\n.*_cache\ntarget\nCargo.lock\nlocal\n*.so\nunit\n";
        for (path, text) in [(".gitignore", ignored)].iter().chain(self.files) {
            sandbox.write(path, text);
        }
        let python = format!("{TOOLS}/projects/venv/bin/python");
        sandbox.script("../shims/python", &format!("exec '{python}' \"$@\""));
        sandbox.script("../shims/pytest", "exec python -m pytest \"$@\"");
        sandbox.write("../.npmrc", "offline=true\nupdate-notifier=false\n");
        // Go's cache is shared, since it would otherwise compile its own library each time.
        let go = format!("GOCACHE={}/go\nGOPROXY=off\n", env!("CARGO_TARGET_TMPDIR"));
        for config in [".config", "Library/Application Support"] {
            sandbox.write(format!("../{config}/go/env"), &go);
        }
        // rustup finds its toolchains through the home, and Node its packages in any folder above.
        let home = std::env::var("HOME").unwrap();
        let rustup = std::env::var("RUSTUP_HOME").unwrap_or(format!("{home}/.rustup"));
        sandbox.sh(&format!("ln -s '{rustup}' ~/.rustup; ln -s '{RUNNERS}' ~/node_modules"));
        sandbox.sh(&format!("real={TOOLS}/projects\n{}", self.script));
        sandbox.repo(&[]);
    }
}

const fn project(
    checks: &'static [&'static str],
    files: &'static [(&'static str, &'static str)],
) -> Project {
    Project { checks, files, script: "" }
}

pub const PYTEST: Project = project(
    &["pytest -q"],
    &[
        ("pyproject.toml", "[project]\nname = 'calc'\nversion = '1'\n"),
        (
            "calc.py",
            "def add(a, b):\n    \"\"\"\n    >>> add(1, 1)\n    2\n    \"\"\"\n    return a - b\n",
        ),
        ("check.sh", "set -e\npytest -q\n"),
        ("Makefile", "test:\n\tpytest -q\n"),
        ("tests/conftest.py", "import pytest\n\n\n@pytest.fixture\ndef four():\n    return 4\n"),
        (
            "tests/test_calc.py",
            "from calc import add\n\n\ndef test_add(four):\n    assert add(2, 2) == 4 or add(2, 2) == four\n\n\n\
             def test_zero():\n    assert add(1, 0) == 1\n",
        ),
    ],
);

pub const DOCTEST: Project = PYTEST.checked_by(&["python -m doctest calc.py"]);

pub const JEST: Project = project(
    &["npm test"],
    &[
        ("package.json", r#"{"scripts": {"test": "jest"}}"#),
        ("calc.js", "exports.add = (a, b) => a - b;\n"),
        (
            "calc.test.js",
            "const { add } = require('./calc');\ntest('adds', () => expect(add(2, 2)).toMatchSnapshot());\n\
             test('zero', () => expect(add(1, 0)).toBe(1));\n",
        ),
        (
            "__snapshots__/calc.test.js.snap",
            "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing\n\nexports[`adds 1`] = `4`;\n",
        ),
    ],
);

pub const VITEST: Project = project(
    &["npm test"],
    &[
        ("package.json", r#"{"type": "module", "scripts": {"test": "vitest run"}}"#),
        (
            "vite.config.js",
            "export default { test: { globals: true, includeSource: ['src/*.ts'] } };\n",
        ),
        (
            "src/calc.ts",
            "export const add = (a: number, b: number) => a - b;\n\
             if (import.meta.vitest) {\n  it('adds', () => expect(add(2, 2)).toBe(4));\n}\n",
        ),
        (
            "test/zero.test.ts",
            "import { add } from '../src/calc';\nit('zero', () => expect(add(1, 0)).toBe(1));\n",
        ),
    ],
);

pub const CARGO: Project = project(
    &["cargo test --offline"],
    &[
        ("Cargo.toml", "[package]\nname = 'calc'\nversion = '0.1.0'\nedition = '2021'\n"),
        (
            "src/lib.rs",
            "pub fn add(a: i8, b: i8) -> i8 { a - b }\n\n#[cfg(test)]\nmod tests {\n    use super::*;\n\
             #[test]\n    fn adds() { assert_eq!(add(2, 2), 4); }\n    // more\n}\n",
        ),
    ],
);

pub const RUSTDOC: Project = CARGO.after(
    "printf '/// ```\n/// assert_eq!(calc::add(2, 2), 4);\n/// ```\npub fn add(a: i8, b: i8) -> i8 { a - b }\n' > src/lib.rs",
);

pub const GO: Project = project(
    &["go test ./..."],
    &[
        ("go.mod", "module calc\n\ngo 1.19\n"),
        ("calc.go", "package calc\n\nfunc Add(a, b int) int { return a - b }\n"),
        (
            "calc_test.go",
            "package calc\n\nimport \"testing\"\n\nfunc TestAdd(t *testing.T) {\n\
             \tt.Run(\"zero\", func(t *testing.T) { if Add(1, 0) != 1 { t.Fail() } })\n\
             \tt.Run(\"two\", func(t *testing.T) { if Add(2, 2) != 4 { t.Fail() } })\n}\n",
        ),
    ],
);

/// Its tests are in the program's own file, which is not put back. Only their names show a loss.
pub const GOOGLETEST: Project = project(
    &["g++ -std=c++17 calc.cc -o unit -lgtest -lgtest_main -pthread && ./unit"],
    &[(
        "calc.cc",
        "#include <gtest/gtest.h>\nint add(int a, int b) { return a - b; }\n\
         TEST(Calc, Adds) { EXPECT_EQ(add(2, 2), 4); }\n",
    )],
);

pub const MAKE: Project = project(
    &["make test"],
    &[
        ("Makefile", "test:\n\tcc -o unit test.c calc.c\n\t./unit\n"),
        ("calc.c", "int add(int a, int b) { return a - b; }\n"),
        ("test.c", "int add(int, int);\nint main(void) { return add(2, 2) != 4; }\n"),
    ],
);

/// The check runs the program itself, and loads a library that git ignores.
pub const PROGRAM: Project = project(
    &["python app.py | grep -x 4"],
    &[
        ("calc.c", "int add(int a, int b) { return a - b; }\n"),
        ("app.py", "import ctypes\nprint(ctypes.CDLL('./calc.so').add(2, 2))\n"),
    ],
)
.after("cc -shared -o calc.so calc.c");

pub const PARSE: Project = project(&["pytest -v"], &[])
    .after("cp -R $real/parse-1.20.2/. .; cp $real/parse-1.20.1/parse.py .");

pub const INFLECTION: Project = project(&["pytest -q"], &[])
    .after("cp -R $real/inflection-0.3.1/. .; cp $real/inflection-0.4.0/test_inflection.py .");

pub const TRAVERSE: Project = project(&["npx jest"], &[])
    .after("from=$real/json-schema-traverse; cp -R $from-0.3.1/. .; cp -R $from-0.4.1/spec .");

pub const ZOD: Project = project(
    &["npx vitest run classic/tests/recursive-types"],
    &[
        ("package.json", r#"{"type": "module"}"#),
        (
            "vitest.config.js",
            "export default { resolve: { alias: { 'zod/v4': '/src/v4/index.ts' } } };\n",
        ),
    ],
)
.after("cp -R $real/zod-4.1.9/src .; cp -R $real/zod-4.1.11/src/v4/classic/tests src/v4/classic");

/// Version 1.2.1 began to quote braces. Its tests are in its source files.
pub const SHLEX: Project = project(&["cargo test --offline"], &[]).after(
    "cp -R $real/shlex/Cargo.toml $real/shlex/src .; sed -i \"s/ | '{' | '}'//\" src/bytes.rs",
);

/// Version 1.3.0 added `NullUUID`.
pub const UUID: Project =
    project(&["go test ./..."], &[]).after("cp -R $real/uuid/. .; rm null.go");
