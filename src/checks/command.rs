//! Runs one check and collects its result, which is called a reading.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use fancy_regex::Regex;

use super::evidence::Evidence;
use super::report::Report;
use super::{CheckStatus, Reading};
use crate::error::{Context, Result};
use crate::job::check_loop::manifest::Check;
use crate::sys::children::Children;
use crate::sys::{blocking, files};
use crate::text::{Lines, duration, one_line};

/// A compiler says what matters first, and a test runner last.
const HEAD_BYTES: usize = 3000;
const TAIL_BYTES: usize = 5000;

/// Python trusts a compiled file if the source has the same size and the same modification time to
/// the second. That can happen after a rollback or a quick fix.
pub fn environment() -> [(&'static str, Option<OsString>); 1] {
    [("PYTHONDONTWRITEBYTECODE", Some("1".into()))]
}

pub async fn read(
    children: &Children,
    command: Command,
    check: &Check,
    limit: Duration,
    kill_grace: Duration,
) -> Result<Reading> {
    let junit =
        check.junit.as_ref().zip(command.get_current_dir()).map(|(path, dir)| dir.join(path));
    let stale = junit.as_deref().map(reports).unwrap_or_default();
    let mut lines = Lines::default();
    let mut ends = Ends::default();
    let mut evidence = Evidence::default();
    let mut take = |line: &str| {
        let line = if line.len() > 1000 { one_line(line, 250) } else { line.to_owned() };
        evidence.see(&line);
        ends.push(line + "\n");
    };
    let keep = async |bytes: &[u8]| lines.push(bytes).iter().for_each(|line| take(line));
    let ended = children
        .run(command, limit, kill_grace, keep)
        .await
        .cannot(format!("run the check {:?}", check.name))?
        .outcome;
    if let Some(line) = lines.unfinished() {
        take(&line);
    }
    let mut output = ends.join();
    let metric = check.metric.clone();
    let text = output.clone();
    let exact = move || {
        (
            metric.and_then(|metric| number(&metric, &text)),
            junit.map(|junit| report(&junit, &stale)),
        )
    };
    let (number, report) = blocking::run(exact).await;
    evidence.number = number;
    evidence.timed_out = ended.is_none();
    let missing =
        ended.as_ref().and_then(|outcome| missing_program(check, outcome.exit_code?, &output));
    match report {
        Some(Ok(report)) => evidence.report = report,
        Some(Err(error)) => output += &format!("[pi-bg] {error}\n"),
        None => {}
    }
    let failure = ended
        .map_or(Some(format!("timed out after {}", duration::show(limit))), |outcome| {
            outcome.error
        });
    let status = if failure.is_some() { CheckStatus::Red } else { CheckStatus::Green };
    output.extend(failure.map(|how| format!("({how})")));
    Ok(Reading { status, output, evidence, missing, ..Reading::skipped(check.clone()) })
}

/// Detects that the check's program is not installed. The shell reports that by its exit code, and
/// a launcher such as `npm run` or `python -m` by a message.
fn missing_program(check: &Check, code: i32, output: &str) -> Option<String> {
    const WORDS: [&str; 6] = [
        "Missing script",
        "no such command",
        "Failed to spawn",
        "Command not found",
        "ERR_PNPM_NO_SCRIPT",
        "No rule to make target",
    ];
    let is_module = |line: &str| {
        line.split_once(": No module named ")
            .is_some_and(|(_, name)| check.cmd.contains(&format!("-m {name}")))
    };
    let mut lines = output.lines().filter(|line| !line.trim().is_empty());
    let line = match code {
        0 => None,
        126 | 127 => lines.next_back(),
        _ => lines
            .take(3)
            .find(|line| is_module(line) || WORDS.iter().any(|words| line.contains(words))),
    };
    line.map(|line| one_line(line, 200))
}

/// The last match's first group.
fn number(pattern: &str, output: &str) -> Option<f64> {
    let pattern = Regex::new(pattern).ok()?;
    let found = output.lines().rev().find_map(|line| pattern.captures(line).ok()?)?;
    found.get(1).or(found.get(0))?.as_str().replace(',', "").trim().parse().ok()
}

/// The file, or the XML files in the folder, each with its time.
fn reports(path: &Path) -> Vec<(PathBuf, SystemTime)> {
    let inside = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    let files = inside
        .filter(|file| file.extension().is_some_and(|it| it == "xml"))
        .chain([path.to_owned()]);
    files
        .filter(|file| file.is_file())
        .filter_map(|file| Some((file.clone(), file.metadata().ok()?.modified().ok()?)))
        .collect()
}

/// Reads the reports that are not listed in `stale`, and removes them so that they do not become
/// part of the work.
fn report(path: &Path, stale: &[(PathBuf, SystemTime)]) -> Result<Option<Report>> {
    let mut report = None;
    for (file, _) in reports(path).into_iter().filter(|file| !stale.contains(file)) {
        let reading = format!("read the JUnit report {}", file.display());
        let xml = fs::read_to_string(&file).cannot(&reading)?;
        report.get_or_insert_with(Report::default).add(&xml).cannot(&reading)?;
        files::discard(&file);
    }
    Ok(report)
}

#[derive(Default)]
struct Ends {
    head: String,
    tail: VecDeque<String>,
    tail_bytes: usize,
    cut: usize,
}

impl Ends {
    fn push(&mut self, line: String) {
        if self.head.len() < HEAD_BYTES {
            return self.head.push_str(&line);
        }
        self.tail_bytes += line.len();
        self.tail.push_back(line);
        while self.tail_bytes > TAIL_BYTES
            && let Some(oldest) = self.tail.pop_front()
        {
            self.tail_bytes -= oldest.len();
            self.cut += 1;
        }
    }

    fn join(self) -> String {
        let gap = (self.cut > 0).then(|| format!("[… {} lines cut …]\n", self.cut));
        [self.head].into_iter().chain(gap).chain(self.tail).collect()
    }
}
