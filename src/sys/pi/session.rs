//! pi's session files: a header, then a tree of entries, one JSON object a line.
//!
//! A fork is made here and not with pi's `--fork`, so that it holds the conversation as it was at
//! the launch, however long the job is queued.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use chrono::{SecondsFormat, Utc};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Context, Error, Result};
use crate::job::agent::Fork;
use crate::job::{Session, Usage};
use crate::sys::{files, json_lines};

pub fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

/// The entries that have been saved since the job's launch.
fn own_entries(session: &Session) -> impl Iterator<Item = Value> {
    let file = File::open(&session.file)
        .and_then(|mut file| file.seek(SeekFrom::Start(session.start)).map(|_| file));
    file.into_iter().flat_map(|file| entries(BufReader::new(file))).map(|(_, entry)| entry)
}

pub fn has_user_message(session: &Session) -> bool {
    own_entries(session).any(|entry| role(&entry) == Some("user"))
}

/// What the extension has entered for the session's workers.
pub fn workers_usage(session: &Session) -> Option<Usage> {
    let ours = own_entries(session).filter(|e| e["type"] == "usage" && e["kind"] == "pi-bg");
    ours.filter_map(|entry| PiUsage::deserialize(&entry["usage"]).ok())
        .map(Usage::from)
        .reduce(|sum, more| sum + more)
}

/// Usage as pi writes it, in sessions and in events.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PiUsage {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
    cost: Cost,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cost {
    /// Null for a model with no prices.
    total: Option<f64>,
}

impl From<PiUsage> for Usage {
    fn from(PiUsage { input, output, cache_read, cache_write, cost }: PiUsage) -> Self {
        Self {
            input,
            output,
            cache_read,
            cache_write,
            cost: cost.total.unwrap_or(0.0),
            ..Self::default()
        }
    }
}

/// Checks that the file is a session, and returns its header and the rest.
pub fn open(session: &Path) -> Result<(Value, BufReader<File>)> {
    let refuse = |cause: String| {
        Error::refused(format!("cannot fork {}", session.display()))
            .because(cause)
            .hint("give a session file of pi's; /session there shows its path")
    };
    let mut file = BufReader::new(File::open(session).map_err(|e| refuse(e.to_string()))?);
    let first = entries(io::Read::take(&mut file, 1 << 20)).next();
    match first {
        Some((_, header)) if header["type"] == "session" => Ok((header, file)),
        _ => Err(refuse("it is not a pi session".into())),
    }
}

/// Writes the session `to`, which starts from the fork's conversation and runs in `cwd`.
pub fn fork(fork: &Fork, to: &Path, cwd: &Path) -> Result<()> {
    let (source, rest) = open(&fork.session)?;
    let header = json!({
        "type": "session",
        "version": source["version"],
        "id": new_id(),
        "timestamp": Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true),
        "cwd": cwd,
        "parentSession": fork.session,
        // Ours, for the companion: some providers find their cache by the session's id.
        "cacheKey": source.get("cacheKey").unwrap_or(&source["id"]),
    });
    let write = || -> io::Result<()> {
        let mut out = BufWriter::new(files::locked_draft(to)?);
        writeln!(out, "{header}")?;
        match fork.turns {
            None => entries(rest)
                .try_for_each(|(line, _)| out.write_all(&[&line, &b"\n"[..]].concat()))?,
            Some(turns) => last_turns(entries(rest).map(|(_, entry)| entry), turns)
                .iter()
                .try_for_each(|entry| writeln!(out, "{entry}"))?,
        }
        out.into_inner()?.persist(to)?;
        Ok(())
    };
    write().cannot(format!("write {}", to.display()))
}

/// Like pi, this passes over a line that does not parse, such as one that is being written.
fn entries(file: impl BufRead) -> impl Iterator<Item = (Vec<u8>, Value)> {
    let lines = file.split(b'\n').map_while(Result::ok);
    lines.filter_map(|line| json_lines::parse(&line).map(|entry| (line, entry)))
}

fn role(entry: &Value) -> Option<&str> {
    if entry["type"] == "message" { entry["message"]["role"].as_str() } else { None }
}

/// The last user turns on the current branch, each with only its final answers, as a new branch.
fn last_turns(entries: impl Iterator<Item = Value>, turns: usize) -> Vec<Value> {
    let mut tree = HashMap::new();
    let mut leaf = Value::Null;
    for entry in entries {
        leaf = entry["id"].clone();
        let is_said = role(&entry) == Some("user") || entry["message"]["stopReason"] == "stop";
        tree.insert(leaf.clone(), (entry["parentId"].clone(), is_said.then_some(entry)));
    }
    let mut kept = Vec::new();
    let mut found = 0;
    while found < turns
        && let Some((parent, entry)) = tree.remove(&leaf)
    {
        found += usize::from(entry.as_ref().and_then(role) == Some("user"));
        kept.extend(entry);
        leaf = parent;
    }
    kept.reverse();
    let mut parent = Value::Null;
    for entry in &mut kept {
        // Thinking is signed together with the turns that are now left out.
        if let Some(parts) = entry["message"]["content"].as_array_mut() {
            parts.retain(|part| part["type"] != "thinking");
        }
        entry["parentId"] = std::mem::replace(&mut parent, entry["id"].clone());
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_turns_follow_the_current_branch_and_leave_out_the_work() {
        let entries = [
            ("ask-1", "", "user", ""),
            ("answer-1", "ask-1", "assistant", "stop"),
            ("ask-2", "answer-1", "user", ""),
            ("call", "ask-2", "assistant", "toolUse"),
            ("output", "call", "toolResult", ""),
            ("answer-2", "output", "assistant", "stop"),
            ("abandoned", "answer-2", "user", ""),
            ("ask-3", "answer-2", "user", ""),
        ];
        let entries = entries.into_iter().map(|(id, parent, role, stop)| {
            json!({"type": "message", "id": id, "parentId": parent, "message": {"role": role, "stopReason": stop}})
        });
        let kept: Vec<_> =
            last_turns(entries, 2).iter().map(|e| json!([e["parentId"], e["id"]])).collect();
        assert_eq!(
            json!(kept),
            json!([[null, "ask-2"], ["ask-2", "answer-2"], ["answer-2", "ask-3"]])
        );
    }
}
