//! Single facts about a job, as phrases that other texts are built from.

use std::time::Duration;

use chrono::{DateTime, Local};

use crate::job::{Condition, Millis, Process, Record};
use crate::text::{count, duration, listed, one_line};

pub fn processes(processes: &[Process]) -> String {
    const SHOWN: usize = 5;
    let shown = processes.iter().take(SHOWN);
    let mut names: Vec<_> =
        shown.map(|p| format!("{} ({})", one_line(&p.name, 20), p.pid)).collect();
    if processes.len() > SHOWN {
        names.push(format!("and {} more", processes.len() - SHOWN));
    }
    names.join(", ")
}

/// What an agent has used, on which model.
pub fn usage(record: &Record) -> Option<String> {
    let usage = record.progress.usage?;
    Some(match record.model() {
        Some(model) => format!("{usage} on {}", one_line(model, 80)),
        None => usage.to_string(),
    })
}

/// As in "bash make (for 3m10s; last line: linking)".
pub fn tool_call(record: &Record, now: Millis) -> Option<String> {
    if record.progress.condition == Some(Condition::Asking) {
        // The question is shown instead of the call.
        return None;
    }
    let call = record.progress.tool_call.as_ref()?;
    let age = duration::show(Duration::from_secs((now - call.started_at).max(0) as u64 / 1000));
    Some(match &call.last_line {
        Some(line) => format!("{} (for {age}; last line: {line})", call.text),
        None => format!("{} (for {age}; no output)", call.text),
    })
}

pub fn resumes_at(record: &Record) -> Option<String> {
    let time = DateTime::from_timestamp_millis(record.progress.resumes_at?)?;
    Some(time.with_timezone(&Local).format("%a %H:%M").to_string())
}

/// As in "holds build, gpu 0", for a running job.
pub fn holds(record: &Record) -> Option<String> {
    let word = |(pool, values): (&String, &Vec<String>)| {
        format!("{pool} {}", values.join(",")).trim_end().to_owned()
    };
    let words: Vec<_> = record.progress.holds.iter().map(word).collect();
    (record.is_live() && !words.is_empty()).then(|| format!("holds {}", words.join(", ")))
}

/// As in "on hpc, Slurm job 12 on node4".
pub fn place(record: &Record) -> Option<String> {
    let mut words = format!("on {}", record.plan.on.as_ref()?.name);
    let remote = record.progress.remote.clone().unwrap_or_default();
    words.extend(remote.slurm_id.map(|id| format!(", Slurm job {id}")));
    words.extend(remote.cluster.map(|cluster| format!(" of {cluster}")));
    words.extend(remote.node.map(|node| format!(" on {node}")));
    words.extend(remote.reason.map(|reason| format!(" ({reason})")));
    Some(one_line(&words, 300))
}

/// As in "port 3000".
pub fn ports(record: &Record) -> Option<String> {
    match &record.progress.ports[..] {
        [] => None,
        [port] => Some(format!("port {port}")),
        ports => Some(format!("ports {}", listed(ports))),
    }
}

/// As in "2 files, 14 lines".
pub fn size_of_work(record: &Record) -> String {
    let Some(changes) = &record.progress.changes else { return "not counted".into() };
    let files = count(changes.len(), "file");
    match record.workspace.worktree.as_ref().and_then(|tree| tree.changed_lines) {
        Some(lines) => format!("{files}, {}", count(lines, "line")),
        None => files,
    }
}
