//! Tests inside the program's own files: Rust's `#[test]` and `#[cfg(test)]`, vitest's in-source
//! tests, and the doctests of Rust and Python.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::outline::{Kind, Unit};

/// A part of the work's text, and what takes its place.
pub type Splice = (Range<usize>, String);

/// A file's text with its outline.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub text: &'a str,
    pub outline: &'a Unit,
}

pub fn may_have_tests(text: &str) -> bool {
    ["test", "```", ">>>", "assert"].iter().any(|sign| text.contains(sign))
}

/// The outline reduced to its tests.
pub fn tests_of(group: &Unit) -> Unit {
    let member = |unit: &Unit| match unit.kind {
        Kind::Test | Kind::Group if unit.is_for_tests => Some(unit.clone()),
        // Test-only code outside a test module could replace a part of the program.
        _ if unit.is_for_tests => Some(Unit { kind: Kind::Other, ..unit.clone() }),
        _ => Some(tests_of(unit)).filter(|inner| !inner.members.is_empty()),
    };
    let members = group.members.iter().filter_map(member).collect();
    let mut tests =
        Unit { kind: Kind::Group, name: group.name.clone(), members, ..Unit::default() };
    tests.tokens.canonical = group.name.clone();
    tests
}

/// Drops from a module of tests the imports that the file had at the start. Old tests got those
/// through `use super::*`, and need their own once the program no longer has them.
pub fn without_inherited_imports(mut tests: Unit, start: &Unit) -> Unit {
    let is_inherited = |binding: &(String, String)| {
        let has_it = |unit: &Unit| matches!(&unit.kind, Kind::Import(all) if all.contains(binding));
        binding.0 != "*" && start.members.iter().any(has_it)
    };
    for unit in tests.members.iter_mut().flat_map(|module| &mut module.members) {
        if let Kind::Import(bindings) = &mut unit.kind {
            bindings.retain(|binding| !is_inherited(binding));
        }
    }
    tests
}

/// Each test, in a form that does not depend on where it is in the file.
pub fn each_test(unit: &Unit) -> BTreeSet<String> {
    let tests = unit.all().into_iter().filter(|unit| unit.kind == Kind::Test);
    tests.map(|test| test.tokens.canonical.clone()).collect()
}

/// The replacements that restore the original tests in the work's file.
pub fn test_splices(text: &str, start: &Unit, work: &Unit) -> Vec<Splice> {
    let mut old: Vec<_> = start.members.iter().filter(|unit| unit.is_for_tests).collect();
    let mut groups: Vec<_> = start.members.iter().filter(|unit| !unit.is_for_tests).collect();
    let mut splices = Vec::new();
    let nothing = Unit::default();
    for unit in &work.members {
        // It may have lost its `#[test]`, or gained a `cfg` that never holds.
        let is_among = |units: &[&Unit]| units.iter().any(|old| old.name == unit.name);
        let was_test = !unit.name.is_empty() && is_among(&old) && !is_among(&groups);
        let is_test = unit.is_for_tests || was_test;
        let candidates = if is_test { &mut old } else { &mut groups };
        let at = candidates.iter().position(|old| old.name == unit.name);
        let same = at.map_or(&nothing, |at| candidates.remove(at));
        if is_test {
            // Replace it where it stands, since the order of macros matters.
            splices.push((unit.span.clone(), text[same.span.clone()].to_owned()));
        } else if !unit.members.is_empty() || unit.kind == Kind::Group && unit.members_end > 0 {
            splices.extend(test_splices(text, same, unit));
        }
    }
    let first = work.members.iter().find(|unit| unit.is_for_tests);
    let at = first.map_or(work.members_end, |unit| unit.span.start);
    splices.extend(old.iter().map(|unit| (at..at, format!("\n{}\n", &text[unit.span.clone()]))));
    splices
}

/// The replacements that restore the documentation of each item that has lost or changed an
/// example.
pub fn doctest_splices(start: Version, work: Version, is_python: bool) -> Vec<Splice> {
    let docs = |version: Version, unit: &Unit| -> String {
        unit.docs
            .iter()
            .map(|part| format!("{}\n", version.text[part.clone()].trim_end()))
            .collect()
    };
    let examples = if is_python { python_examples } else { rust_examples };
    let mut splices = Vec::new();
    let items = by_path(work.outline);
    for (path, old) in by_path(start.outline) {
        let Some(new) = items.get(&path) else { continue };
        let text = docs(start, old);
        if examples(&docs(work, new)).starts_with(&examples(&text)) {
            continue;
        }
        let at = new.docs.first().map_or(new.docs_at, |part| part.start);
        let indent = work.text[..at].rsplit('\n').next().unwrap_or_default();
        let indent = if indent.trim().is_empty() { indent } else { "" };
        splices.push((at..at, text + indent));
        splices.extend(new.docs.iter().map(|part| (part.clone(), String::new())));
    }
    splices
}

/// Indexes each unit by its path of names and by its position among the units with the same path.
fn by_path(root: &Unit) -> BTreeMap<(String, usize), &Unit> {
    let mut all = BTreeMap::new();
    let mut queue = vec![(String::new(), root)];
    let mut counts = BTreeMap::<String, usize>::new();
    while let Some((path, unit)) = queue.pop() {
        let members = unit.members.iter().rev().filter(|it| !it.name.is_empty());
        queue.extend(members.map(|member| (format!("{path}/{}", member.name), member)));
        let count = counts.entry(path.clone()).or_default();
        *count += 1;
        all.insert((path, *count), unit);
    }
    all
}

fn python_examples(docstring: &str) -> Vec<String> {
    let docstring = docstring.trim_end();
    let docstring = ["\"\"\"", "'''"].iter().find_map(|end| docstring.strip_suffix(end));
    let mut lines = Vec::new();
    let mut is_inside = false;
    for line in docstring.unwrap_or_default().lines().map(str::trim) {
        is_inside = line.contains(">>> ") || is_inside && !line.is_empty();
        if is_inside {
            lines.push(line.to_owned());
        }
    }
    lines
}

fn rust_examples(comments: &str) -> Vec<String> {
    let lines = comments.lines().map(|line| line.get(3..).unwrap_or_default().trim());
    let text = lines.collect::<Vec<_>>().join("\n");
    let is_run = |block: &&str| {
        let mut tags = block.lines().next().unwrap_or_default().split(',').map(str::trim);
        tags.all(|tag| {
            matches!(tag, "" | "rust" | "should_panic" | "no_run" | "compile_fail")
                || tag.starts_with("edition")
        })
    };
    text.split("```").skip(1).step_by(2).filter(is_run).map(String::from).collect()
}

pub fn spliced(text: &str, mut splices: Vec<Splice>) -> String {
    splices.sort_by_key(|(range, _)| (range.start, range.end));
    let mut result = String::new();
    let mut done = 0;
    for (range, new) in splices {
        // Skip a splice that lies within an earlier one, which has already replaced that text.
        if range.start >= done {
            result += &text[done..range.start];
            result += &new;
            done = range.end;
        }
    }
    result + &text[done..]
}
