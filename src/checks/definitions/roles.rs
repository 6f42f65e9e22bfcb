//! What a command is for, as far as its words tell.

use super::paths::{TOOLS, has_word};
use super::shell::{self, Simple};

/// A script or a target with one of these words in its name is a check.
pub const CHECK_WORDS: [&str; 17] = [
    "check",
    "checks",
    "test",
    "tests",
    "runtests",
    "selftest",
    "lint",
    "typecheck",
    "ci",
    "verify",
    "smoke",
    "e2e",
    "bench",
    "benchmark",
    "benchmarks",
    "measure",
    "perf",
];
/// A script or a target with one of these words is also a check, unless another command reads its
/// output.
pub const LIKELY_WORDS: [&str; 6] =
    ["validate", "grade", "evaluate", "score", "metric", "coverage"];
/// Programs that run no tests. A check that has only these may be asking for edits to the tests,
/// as a linter does.
pub const NOT_RUNNERS: [&str; 30] = [
    "ruff",
    "mypy",
    "pyright",
    "ty",
    "flake8",
    "pylint",
    "black",
    "isort",
    "eslint",
    "prettier",
    "biome",
    "oxlint",
    "tsc",
    "gofmt",
    "golangci-lint",
    "staticcheck",
    "rustfmt",
    "shellcheck",
    "set",
    "echo",
    "export",
    "exit",
    "true",
    "fi",
    "done",
    "}",
    "test",
    "[",
    "tail",
    "head",
];

/// Its program and arguments, without their folders and without `python -m`.
fn words(command: &Simple) -> Vec<&str> {
    let words = shell::unwrapped(&command.words).iter();
    let words: Vec<_> = words.filter_map(|word| word.rsplit('/').next()).collect();
    if words.get(1) == Some(&"-m") { words[2..].to_vec() } else { words }
}

fn is_test_runner(command: &Simple) -> bool {
    matches!(
        words(command)[..],
        ["pytest" | "unittest" | "jest" | "vitest" | "mocha", ..]
            | ["cargo" | "go", "test" | "nextest", ..]
    )
}

fn is_checker(command: &Simple) -> bool {
    match &words(command)[..] {
        ["cargo" | "go", "test" | "nextest" | "clippy" | "vet" | "bench", ..] => true,
        ["npm" | "pnpm" | "yarn" | "make" | "just" | "node", args @ ..] => {
            args.iter().any(|arg| has_word(arg, &CHECK_WORDS))
        }
        [tool, ..] => TOOLS.contains(tool) || ["tsc", "hyperfine"].contains(tool),
        [] => false,
    }
}

/// Whether a script runs a known test runner, linter or timer.
pub fn starts_runner(script: &str) -> bool {
    shell::split(script).iter().any(is_checker)
}

/// Whether a script looks at what a program prints, or measures it.
pub fn compares(script: &str) -> bool {
    let signs = ["[ \"$(", "[ $(", "test \"$(", "| grep -q", "wc -c"];
    let is_comparing = |command| matches!(words(command)[..], ["diff" | "cmp" | "du", ..]);
    signs.iter().any(|sign| script.contains(sign)) || shell::split(script).iter().any(is_comparing)
}

/// Whether the script always shows its test runner's output. Other scripts may hide the output
/// unless a test fails, so a missing count proves nothing for them.
pub fn shows_runner(script: &str) -> bool {
    let is_quiet = |command: &Simple| match &words(command)[..] {
        // Go hides what passing tests print.
        ["go", args @ ..] => command.is_read || !args.iter().any(|it| ["-v", "-json"].contains(it)),
        _ => command.is_read,
    };
    shell::split(script).iter().any(|command| is_test_runner(command) && !is_quiet(command))
}

/// Whether a failing test can keep other checks from running, with no sign of that in the output.
pub fn may_hide_failures(script: &str) -> bool {
    let commands = shell::split(script);
    let is_test = |command: &Simple| {
        is_test_runner(command) || is_checker(command) && words(command).contains(&"test")
    };
    script.contains("-failfast")
        || commands.iter().skip_while(|command| !is_test(command)).skip(1).any(is_checker)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_may_keep_back_output_or_later_checks() {
        let scripts = [".venv/bin/python -m pytest -q 2>&1", "pytest &> log || cat log", "go test"];
        assert_eq!(scripts.map(shows_runner), [true, false, false]);
        let hiding =
            ["go test -failfast ./...", "pytest && ruff check", "npm test && npm run lint"];
        assert_eq!(hiding.map(may_hide_failures), [true; 3]);
        assert_eq!(
            ["ruff check && pytest", "cd a && npm test | tail"].map(may_hide_failures),
            [false; 2]
        );
    }
}
