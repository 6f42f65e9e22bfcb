//! What the named members of any group have in common: a member is a whole launch, whose `after`
//! names other members.

use std::path::Path;

use serde_json::{Map, Value};

use super::request::Options;
use super::{Draft, backend, check_loop};
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::agent::PI;
use crate::job::check_loop::split_rung;
use crate::job::{Member, name, order};
use crate::settings::trust;
use crate::text::value::{names, plain};

/// Takes the name and the order out of a member's options. The rest is planned like any launch, and
/// given to `fill`.
pub fn take(options: &mut Options, name: String) -> Member {
    options.keeps_worktree = true;
    options.name = None;
    Member {
        name,
        after: std::mem::take(&mut options.after),
        after_any: std::mem::take(&mut options.after_any),
        after_match: std::mem::take(&mut options.after_match),
        ..Member::default()
    }
}

pub fn fill(member: Member, draft: Draft, warnings: &mut Vec<String>) -> Member {
    warnings.extend(draft.warnings);
    let is_list = draft.plan.kind.item().is_some();
    let items =
        if is_list { draft.members.into_iter().map(|it| it.text).collect() } else { Vec::new() };
    Member { plan: draft.plan, items, ..member }
}

/// Puts each member behind those that it waits for. `what` is the word for a member.
pub fn in_order(what: &str, members: Vec<Member>) -> Result<Vec<Member>> {
    let awaited: Vec<Vec<_>> = members.iter().map(|it| it.awaited().cloned().collect()).collect();
    let edges: Vec<_> =
        members.iter().zip(&awaited).map(|(it, all)| (it.name.as_str(), &all[..])).collect();
    let sorted = order::sort(what, &edges)?;
    for (at, member) in members.iter().enumerate() {
        // A member's job is found by its slug.
        if let Some(twin) =
            members[..at].iter().find(|it| name::slug(&it.name) == name::slug(&member.name))
        {
            return Err(Error::refused(format!(
                "the {what}s {:?} and {:?} have one short name",
                twin.name, member.name
            ))
            .hint("rename one"));
        }
        let is_silent = |it: &&Member| {
            member.after_match.contains(&it.name) && it.plan.kind.notify_on().is_none()
        };
        if let Some(silent) = members.iter().find(is_silent) {
            return Err(Error::refused(format!(
                "the {what} {:?} has no pattern to match",
                silent.name
            ))
            .hint("give it `notify_on`"));
        }
    }
    Ok(sorted.into_iter().map(|at| members[at].clone()).collect())
}

/// Refuses what a member in the file of an untrusted project may not ask for. `dir` is where its
/// paths start.
pub fn check_trust(
    caller: &Caller,
    file: &Path,
    dir: &Path,
    fields: &Map<String, Value>,
) -> Result<()> {
    let Some(project) = check_loop::untrusted_project(caller, file) else { return Ok(()) };
    let settings = caller.settings(dir)?;
    let backends = backend::names(&settings);
    for (key, value) in fields {
        let words = names(value).unwrap_or_default();
        match plain(key).as_str() {
            "backend" | "models" => {
                let mut chosen = words.iter().map(|word| split_rung(word).0);
                if let Some(name) = chosen.find(|name| *name != PI && backends.contains(name)) {
                    return Err(trust::refusal(
                        &project,
                        &format!("it chooses the backend {name}"),
                    ));
                }
            }
            "on" | "env" | "send" => {
                return Err(trust::refusal(&project, &format!("it sets `{key}`")));
            }
            "allowgit" | "extensions" if *value != false => {
                return Err(trust::refusal(&project, &format!("it sets `{key}`")));
            }
            "each" if value.is_array() => {}
            "cwd" | "manifest" | "each" | "skills" | "contextfiles" | "outputschema" => {
                for path in &words {
                    trust::check_inside(&trust::project(dir), dir, path.trim_start_matches('@'))?;
                }
            }
            "tasks" => {
                let mut tasks = value.as_array().into_iter().flatten().filter_map(Value::as_object);
                tasks.try_for_each(|task| check_trust(caller, file, dir, task))?;
            }
            _ => {}
        }
    }
    Ok(())
}
