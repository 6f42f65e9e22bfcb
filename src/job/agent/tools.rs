//! The names of tools, as pi and other agents spell them.

use super::capability::{self, Capability};
use crate::error::{Error, Result};
use crate::text::keys;
use crate::text::value::plain;

/// pi's name, and other agents' names for the same thing.
const SPELLINGS: [(&str, &[&str]); 8] = [
    ("read", &["view", "readfile", "notebookread"]),
    ("write", &["create", "writefile"]),
    ("edit", &["multiedit", "notebookedit", "patch", "replace", "editfiles"]),
    ("bash", &["shell", "runshellcommand", "execute", "runcommands"]),
    ("grep", &["search", "grepsearch"]),
    ("find", &["glob"]),
    ("ls", &["list", "listdirectory"]),
    ("task", &["agent", "subagent"]),
];

/// pi's name for an allowed tool. A tool that is narrowed to some uses, as in `Bash(git diff:*)`,
/// keeps that name and so matches nothing, since pi could only allow the whole tool.
pub fn allowed(name: &str) -> String {
    let (sign, bare) = name.split_at(usize::from(name.starts_with(['+', '-'])));
    let word = plain(bare.strip_suffix("(*)").unwrap_or(bare));
    let found = SPELLINGS.iter().find(|(own, others)| *own == word || others.contains(&&*word));
    format!("{sign}{}", found.map_or(bare, |(own, _)| own))
}

/// All of pi's tools that do what this one does. Where only some uses are denied, pi must deny all.
pub fn denied(name: &str) -> Vec<String> {
    let own = allowed(name.split('(').next().unwrap_or(name));
    let alike = capability::when_off(&own).iter().filter_map(|change| change.strip_prefix('-'));
    // A server's name stands for its tools.
    let below = (own.starts_with("mcp__") && !own.ends_with('*')).then(|| format!("{own}__*"));
    alike.map(String::from).chain(below).chain([own.clone()]).collect()
}

/// Refuses a denial that misspells a tool which can change things, since the agent would keep that
/// tool.
pub fn check_denial(name: &str) -> Result<()> {
    const CHANGING: [&str; 3] = ["bash", "write", "edit"];
    match keys::meant(name, &CHANGING) {
        Some(meant) if !CHANGING.contains(&&*allowed(name)) && !name.contains('*') => {
            Err(Error::refused(format!("there is no tool {name:?} to deny"))
                .hint(format!("did you mean {meant}?")))
        }
        _ => Ok(()),
    }
}

/// The names in a list. Commas and spaces separate them, but not inside brackets.
pub fn separated(pieces: &[String]) -> Vec<String> {
    let mut depth = 0;
    let is_gap = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth <= 0 && (c == ',' || c.is_whitespace())
    };
    pieces.join(", ").split(is_gap).filter(|name| !name.is_empty()).map(String::from).collect()
}

/// Warnings about the listed tools that pi does not have. `harmless` are known extension tools.
pub fn doubts(wanted: &[String], denied: &[String], harmless: &[String]) -> Vec<String> {
    let own = [Capability::ReadWrite, Capability::Execute]
        .map(|it| it.tools(harmless, true).unwrap_or_default())
        .concat();
    let is_known = |name: &&str| {
        own.iter().any(|tool| tool == name)
            || ["bg_loop", "bg_worktree", "codemode"].contains(name)
            || name.starts_with("mcp__")
            || name.contains('*') && !name.contains('(')
    };
    let alike = |name: &str| {
        own.iter().find(|tool| strsim::damerau_levenshtein(tool, &name.to_lowercase()) == 1)
    };
    let misspelt =
        |name: &str| Some(format!("tools: there is no {name:?}; did you mean {}?", alike(name)?));
    let wanted = wanted.iter().filter(|name| !name.starts_with('-'));
    let (near, lost): (Vec<_>, Vec<_>) = wanted
        .map(|name| name.trim_start_matches('+'))
        .filter(|name| !is_known(name))
        .partition(|name| alike(name).is_some());
    let denied = denied.iter().map(String::as_str).filter(|name| !is_known(name));
    let lost = (!lost.is_empty()).then(|| {
        format!(
            "tools: it goes without these, unless an extension of pi's has them: {}",
            lost.join(", ")
        )
    });
    near.into_iter().chain(denied).filter_map(misspelt).chain(lost).collect()
}
