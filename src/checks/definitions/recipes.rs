//! The rules and variables of a Makefile or a justfile. Those that run checks are put back, and
//! those that build the program are left as the work has them.

use std::collections::BTreeSet;
use std::path::Path;

use super::paths;

/// These change how every recipe runs.
const GLOBAL: [&str; 9] = [
    ".IGNORE",
    ".ONESHELL",
    ".SHELLFLAGS",
    "SHELL",
    "MAKEFLAGS",
    "PATH",
    "PYTEST_ADDOPTS",
    "GOFLAGS",
    "NODE_OPTIONS",
];

#[derive(Default)]
pub struct RuleOrVariable {
    /// The targets of a rule, or the name of a variable. Other lines have none.
    pub names: Vec<String>,
    pub is_rule: bool,
    /// The prerequisites, or the value.
    pub value: String,
    pub recipe: String,
    pub text: String,
}

pub fn parse(text: &str) -> Vec<RuleOrVariable> {
    let mut items: Vec<RuleOrVariable> = Vec::new();
    let mut lines = text.lines();
    while let Some(first) = lines.next() {
        let mut text = format!("{first}\n");
        while text.ends_with("\\\n")
            && let Some(next) = lines.next()
        {
            text += &format!("{next}\n");
        }
        let line = text.replace("\\\n", " ");
        let is_blank = line.trim().is_empty() || line.starts_with('#');
        match items.last_mut() {
            Some(rule) if rule.is_rule && (is_blank || line.starts_with(['\t', ' '])) => {
                if !is_blank {
                    rule.recipe += line.trim_start();
                }
                rule.text += &text;
            }
            _ => items.push(RuleOrVariable {
                text,
                ..heading(line.split('#').next().unwrap_or_default())
            }),
        }
    }
    items
}

fn heading(line: &str) -> RuleOrVariable {
    let Some(at) = line.find([':', '=']) else { return RuleOrVariable::default() };
    let left = &line[..at];
    let right = line[at..].trim_start_matches(':');
    let words = left.trim_end_matches(['?', '+', '!']).split_whitespace();
    let mut names: Vec<_> = words.map(|word| word.trim_start_matches('@').to_owned()).collect();
    if let Some(value) = right.strip_prefix('=') {
        return RuleOrVariable {
            names: Vec::from_iter(names.pop()),
            value: value.into(),
            ..RuleOrVariable::default()
        };
    }
    let (value, recipe) = right.split_once(';').unwrap_or((right, ""));
    RuleOrVariable {
        names,
        is_rule: true,
        value: value.into(),
        recipe: recipe.into(),
        ..RuleOrVariable::default()
    }
}

pub fn named<'a>(items: &'a [RuleOrVariable], name: &str) -> Vec<&'a RuleOrVariable> {
    items.iter().filter(|item| item.names.iter().any(|it| it == name)).collect()
}

/// The text with the variables of `items` filled in. Their names are added to `used`.
pub fn expand(text: &str, items: &[RuleOrVariable], used: &mut BTreeSet<String>) -> String {
    let mut text = text.replace("$(MAKE)", "make");
    // Three passes expand the nesting that real files have, and end even if a variable refers to
    // itself.
    for item in [items; 3].into_iter().flatten().filter(|item| !item.is_rule) {
        let Some(name) = item.names.first() else { continue };
        for form in [format!("$({name})"), format!("${{{name}}}"), format!("{{{{{name}}}}}")] {
            if text.contains(&form) && text.len() < 1 << 16 {
                text = text.replace(&form, item.value.trim());
                used.insert(name.clone());
            }
        }
    }
    text
}

/// The work's file with the named rules and variables as they were, if they have changed.
pub fn put_back(start: &str, work: &str, names: &BTreeSet<String>) -> Option<String> {
    let start = parse(start);
    let work = parse(work);
    let all = names.iter().map(String::as_str).chain(GLOBAL).filter(|name| !lists_sources(name));
    let changed: Vec<_> =
        all.filter(|name| essence(&start, name) != essence(&work, name)).collect();
    if changed.is_empty() {
        return None;
    }
    let is_changed =
        |item: &RuleOrVariable| item.names.iter().any(|name| changed.contains(&&**name));
    let mut originals: Vec<_> = start.iter().filter(|item| is_changed(item)).collect();
    let mut text = String::new();
    for item in &work {
        if !is_changed(item) {
            text += &item.text;
        } else if let Some(at) = originals.iter().position(|old| old.names == item.names) {
            text += &originals.remove(at).text;
        }
    }
    Some(originals.iter().fold(text, |text, item| text + &item.text))
}

fn lists_sources(variable: &str) -> bool {
    let words = ["src", "srcs", "sources", "obj", "objs", "objects", "headers", "libs", "ldlibs"];
    paths::has_word(variable, &words) && !paths::has_word(variable, &["test", "tests"])
}

/// The text of the rules and variables with this name, leaving out the lists of sources and
/// libraries.
fn essence<'a>(items: &'a [RuleOrVariable], name: &str) -> Vec<&'a str> {
    let is_source = |word: &str| {
        let path = Path::new(word);
        matches!(paths::extension(path), "c" | "cc" | "cpp" | "cxx" | "h" | "hpp" | "o" | "a")
            && !paths::is_test(path)
            || ["-l", "-L", "-I", "-pthread"].iter().any(|flag| word.starts_with(flag))
    };
    let words = |item: &'a RuleOrVariable| {
        [""].into_iter().chain(item.value.split_whitespace()).chain(item.recipe.split_whitespace())
    };
    named(items, name).into_iter().flat_map(words).filter(|word| !is_source(word)).collect()
}
