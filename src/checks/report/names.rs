//! The names of tests in a runner's output. One check may run several runners among other
//! programs, so each line is read on its own, and no parser of a whole report would do.

use std::mem::take;
use std::sync::LazyLock;

use fancy_regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::outcomes::Outcome::{self, Failed, Passed, Skipped};
use super::outcomes::Outcomes;
use super::tally::Tally;

/// The groups of a pattern's match in a line.
macro_rules! groups {
    ($pattern:expr, $line:expr) => {{
        static PATTERN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new($pattern).expect("the pattern is valid"));
        let found = PATTERN.captures($line).ok().flatten();
        found.map(|found| std::array::from_fn(|at| found.get(at + 1).map_or("", |it| it.as_str())))
    }};
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Names {
    pub outcomes: Outcomes,
    /// The tests of runners that list them all and print no summary: `go test -v` and googletest.
    pub listed: Option<Tally>,
    /// The same for TAP, which may have a summary as well.
    pub tap: Option<Tally>,
    #[serde(skip)]
    state: State,
}

#[derive(Debug, Clone, Default)]
struct State {
    /// Cargo's current target.
    target: String,
    /// Cargo has named a failed target, and has not yet said that it ran the others.
    broken_before_cargo: Option<bool>,
    /// Tests whose package is not known yet, since Go prints the package's name after its tests.
    go_tests: Vec<(String, Outcome)>,
    go_is_verbose: bool,
    /// Jest's current file, and whether its list of tests is being printed.
    file: String,
    is_listing: bool,
    /// The groups around the current test, each with its indent.
    groups: Vec<(usize, String)>,
    /// Tape's current test.
    heading: Option<String>,
    /// Node repeats its failures at the end.
    is_repeating: bool,
}

impl Names {
    pub fn see(&mut self, line: &str) {
        let readers: [fn(&mut Self, &str) -> Option<()>; _] = [
            Self::python,
            Self::cargo,
            Self::go,
            Self::tap,
            Self::googletest,
            Self::vitest,
            Self::node,
            Self::jest,
        ];
        if !readers.iter().any(|reader| reader(self, line).is_some()) && is_breakage(line) {
            self.outcomes.is_broken = true;
        }
    }

    fn python(&mut self, line: &str) -> Option<()> {
        let (name, word) = if let Some([word, name]) = groups!(
            r"^(?:\[gw\d+\] \[ *\d+%\] )?(PASSED|FAILED|ERROR|XFAIL|XPASS|SKIPPED) (\S+::[^\s\[]+(?:\[.*?\])?)(?: - .*| *)$",
            line
        ) {
            (name, word)
        } else if let Some([name, word]) =
            groups!(r"^(\S+::.+?) (PASSED|FAILED|ERROR|XFAIL|XPASS|SKIPPED)\b", line)
        {
            (name, word)
        } else if let Some([word, name]) = groups!(r"^(FAIL|ERROR): (\w+ \([\w.]+\))", line) {
            (name, word)
        } else {
            let [name, word] = groups!(r"^(\w+ \([\w.]+\)) \.\.\. (\w+)", line)?;
            (name, word)
        };
        if name.contains("unittest.loader.") || name.starts_with("setUp") {
            self.outcomes.is_broken = true;
        } else {
            self.outcomes.set(name.to_owned(), outcome(word));
        }
        Some(())
    }

    fn cargo(&mut self, line: &str) -> Option<()> {
        let state = &mut self.state;
        if let Some([target]) = groups!(r"^ +Running .*deps/(\w+)-[0-9a-f]{16}", line) {
            state.target = format!("{target} ");
        } else if line.starts_with("   Doc-tests ") {
            state.target.clear();
        } else if let Some([name, word]) =
            groups!(r"^test (.+?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)\b", line)
                .or_else(|| groups!(r"^(\S+|\S+ - .*) --- (FAILED)$", line))
        {
            // Drop a doctest's line number, which changes with the code above it.
            let name = name.split(" (line ").next()?;
            self.outcomes.add(format!("{}{name}", state.target), outcome(word));
        } else if line.starts_with("error: ") && line.contains("test failed, to rerun") {
            state.broken_before_cargo.get_or_insert(self.outcomes.is_broken);
            self.outcomes.is_broken = true;
        } else if let Some([]) = groups!(r"^error: \d+ targets? failed:", line) {
            // Only `--no-fail-fast` prints this.
            self.outcomes.is_broken = state.broken_before_cargo.take()?;
        } else if line.contains("process didn't exit successfully") {
            state.broken_before_cargo = Some(true);
        } else {
            let [word, name] =
                groups!(r"^ +(PASS|FAIL|SKIP) \[[ \d.s]+\] (?:\( *\d+/\d+\) )?(.+)", line)?;
            self.outcomes.set(name.to_owned(), outcome(word));
        }
        Some(())
    }

    fn go(&mut self, line: &str) -> Option<()> {
        if line.starts_with("{\"Time\":") || line.starts_with("{\"Action\":") {
            return self.go_event(&serde_json::from_str(line).ok()?);
        }
        if line.starts_with("=== RUN ") {
            self.state.go_is_verbose = true;
        } else if let Some([word, name]) = groups!(r"^ *--- (PASS|FAIL|SKIP): (\S+)", line) {
            // Without `-v` only failures are listed, and the count is unknown.
            if self.state.go_is_verbose || word == "PASS" {
                count(&mut self.listed, outcome(word));
            }
            self.state.go_tests.push((name.to_owned(), outcome(word)));
        } else {
            let [word, package] = groups!(r"^(ok|FAIL)\s+(\S+)\s+(?:[\d.]+s|\(cached\)|\[)", line)?;
            let tests = take(&mut self.state.go_tests);
            self.outcomes.is_broken |= word == "FAIL" && tests.iter().all(|test| test.1 != Failed);
            for (name, outcome) in tests {
                self.outcomes.set(format!("{package} {name}"), outcome);
            }
        }
        Some(())
    }

    fn go_event(&mut self, event: &Value) -> Option<()> {
        let package = format!("{} ", event["Package"].as_str()?);
        match (event["Action"].as_str()?, event["Test"].as_str()) {
            (word @ ("pass" | "fail" | "skip"), Some(test)) => {
                count(&mut self.listed, outcome(word));
                self.outcomes.set(package + test, outcome(word));
            }
            ("fail", None) => {
                let is_named = self.outcomes.with(Failed).iter().any(|it| it.starts_with(&package));
                self.outcomes.is_broken |= !is_named;
            }
            _ => self.outcomes.is_broken |= is_breakage(event["Output"].as_str()?),
        }
        Some(())
    }

    fn tap(&mut self, line: &str) -> Option<()> {
        if let Some([indent, name]) = groups!(r"^( *)# Subtest: (.*)", line) {
            self.enter(indent.len(), name);
            return Some(());
        }
        if line.starts_with("TAP version ") {
            self.state.heading = Some(String::new());
        }
        if let (Some(heading), Some(text)) = (&mut self.state.heading, line.strip_prefix("# ")) {
            *heading = text.to_owned();
        }
        let [indent, not, dash, name, directive] =
            groups!(r"^( *)(not )?ok \d+(?: (- )?(.*?))??(?: # (?i:(skip|todo)|time=).*)?$", line)?;
        let outcome = match (directive, not) {
            ("", "") => Passed,
            ("", _) => Failed,
            _ => Skipped,
        };
        count(&mut self.tap, outcome);
        match &self.state.heading {
            // Tape numbers assertions, and their text changes when they fail, so use the test's
            // name.
            Some(test) if dash.is_empty() && !test.is_empty() => {
                self.outcomes.set(test.clone(), outcome);
            }
            _ if is_file(name) && outcome == Failed => self.outcomes.is_broken = true,
            _ => {
                let name = self.within(indent.len(), name);
                self.outcomes.add(name, outcome);
            }
        }
        Some(())
    }

    fn googletest(&mut self, line: &str) -> Option<()> {
        let [word, name] = groups!(r"^\[ +(OK|FAILED|SKIPPED) +\] ([^\s,]+).* \(\d+ ms\)$", line)?;
        count(&mut self.listed, outcome(word));
        self.outcomes.set(name.to_owned(), outcome(word));
        Some(())
    }

    fn vitest(&mut self, line: &str) -> Option<()> {
        let [mark, name] =
            groups!(r"^ +(FAIL|✓|×|↓) +((?:\|.*?\| )?\S+\.\w+ > .+?)(?: \d+m?s)?$", line)?;
        self.outcomes.set(name.to_owned(), outcome(mark));
        Some(())
    }

    /// The `spec` reporter of `node --test`.
    fn node(&mut self, line: &str) -> Option<()> {
        self.state.is_repeating |= line == "✖ failing tests:";
        let [indent, mark, name, directive] =
            groups!(r"^( *)(✔|✖|﹣|▶) (.+?)(?: \([\d.]+ms\))?( # .*)?$", line)?;
        // Linters use the same marks, but give no time.
        if mark == "▶" {
            self.enter(indent.len(), name);
        } else if !line.contains("ms)") {
            return None;
        } else if mark == "✖" && is_file(name) {
            self.outcomes.is_broken = true;
        } else if !self.state.is_repeating {
            let name = self.within(indent.len(), name);
            self.outcomes.add(name, if directive.is_empty() { outcome(mark) } else { Skipped });
        }
        Some(())
    }

    fn jest(&mut self, line: &str) -> Option<()> {
        if let Some([file]) = groups!(r"^ ?(?:PASS|FAIL) +(.*?\S+\.\w+)(?: \([\d.]+ s.*\))?$", line)
        {
            self.state.file = file.to_owned();
            self.state.is_listing = true;
            self.state.groups = vec![(0, file.to_owned())];
        } else if self.state.file.is_empty() {
            return None;
        } else if let Some(name) = line.strip_prefix("  ● ") {
            self.state.is_listing = false;
            match name {
                "Console" => {}
                "Test suite failed to run" => self.outcomes.is_broken = true,
                _ => self.outcomes.set(format!("{} › {name}", self.state.file), Failed),
            }
        } else if !self.state.is_listing || !line.starts_with("  ") {
            self.state.is_listing = false;
            return None;
        } else if let Some([indent, mark, name]) =
            groups!(r"^( +)(✓|✕|○ skipped|✎ todo) (.+?)(?: \(\d+ m?s\))?$", line)
        {
            let name = self.within(indent.len(), name);
            self.outcomes.set(name, outcome(mark));
        } else {
            self.enter(line.len() - line.trim_start().len(), line.trim());
        }
        Some(())
    }

    fn enter(&mut self, indent: usize, group: &str) {
        self.state.groups.retain(|(outer, _)| *outer < indent);
        self.state.groups.push((indent, group.to_owned()));
    }

    /// The full name of a test that is printed with this indent.
    fn within(&mut self, indent: usize, name: &str) -> String {
        self.state.groups.retain(|(outer, _)| *outer < indent);
        let groups = self.state.groups.iter().map(|(_, group)| group.as_str());
        groups.chain([name]).collect::<Vec<_>>().join(" › ")
    }
}

fn outcome(word: &str) -> Outcome {
    match &*word.to_lowercase() {
        "ok" | "pass" | "passed" | "xpass" | "✓" | "✔" => Passed,
        "fail" | "failed" | "error" | "unexpected" | "✕" | "×" | "✖" => Failed,
        _ => Skipped,
    }
}

fn count(tally: &mut Option<Tally>, outcome: Outcome) {
    let tally = tally.get_or_insert_default();
    match outcome {
        Passed => tally.passed += 1,
        Failed => tally.failed += 1,
        Skipped => tally.skipped += 1,
    }
}

/// Node reports a file that cannot be loaded as a test with the file's name.
fn is_file(name: &str) -> bool {
    !name.contains(' ') && [".js", ".mjs", ".cjs", ".ts"].iter().any(|end| name.ends_with(end))
}

/// Whether the line shows a failure outside any test, or that the run stopped early.
fn is_breakage(line: &str) -> bool {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
        let signs = [
            r"^!+ (?:stopping after|Interrupted|xdist|KeyboardInterrupt|_pytest)",
            r"^(?:ERROR \S+\.py\b|INTERNALERROR|Fatal Python error|FAIL Required test coverage)",
            r"^(?:error: could not compile|panic: |fatal error: |Bail out!)",
            r"^ *(?:Cancelling|Canceling) due to",
            r"^Test Suites: .* \d+ of \d+ total|^Jest: .*threshold",
            r"^⎯+ (?:Failed Suites|Unhandled|Startup Error)|^ERROR: Coverage",
            r"^[#ℹ] cancelled [1-9]",
        ];
        Regex::new(&signs.join("|")).expect("the pattern is valid")
    });
    SIGNS.is_match(line).unwrap_or(false) || has_unrun_tests(line)
}

/// After `--bail`, vitest's total is more than its parts.
fn has_unrun_tests(line: &str) -> bool {
    let Some([parts, total]) = groups!(r"^ +(?:Tests|Test Files)  (.*) \((\d+)\)$", line) else {
        return false;
    };
    total.parse() != Ok(parts.split(' ').filter_map(|word| word.parse::<u64>().ok()).sum::<u64>())
}
