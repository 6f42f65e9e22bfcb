//! The verbs that look at many jobs at once.

use std::io::{self, Write};
use std::process::ExitCode;

use super::print::{self, BOLD, DIM};
use crate::control::Caller;
use crate::control::short_names::ShortNames;
use crate::error::Result;
use crate::job::usage::dollars;
use crate::job::{MemberState, Millis, Status};
use crate::ops;
use crate::ops::pools::User;
use crate::ops::recover::Action;
use crate::text::{Pattern, listed, one_line, table};

/// With their titles and the totals, this many matters fit a screen of 24 lines.
const MAX_MATTERS: usize = 7;

pub async fn summary(caller: &Caller, since: Millis, span: &str, json: bool) -> Result<()> {
    let reply = ops::summary::run(caller, since).await?;
    if json {
        return print::json(&reply);
    }
    let sections = [
        ("Questions", &reply.questions),
        ("Failures", &reply.failures),
        ("Work to land", &reply.to_land),
        ("To recover", &reply.to_recover),
    ];
    let shown =
        |each: usize| sections.iter().map(|(_, matters)| matters.len().min(each)).sum::<usize>();
    let each = (1..=MAX_MATTERS).rfind(|&each| shown(each) <= MAX_MATTERS).unwrap_or(1);
    let mut lines = Vec::new();
    for (title, matters) in sections.into_iter().filter(|(_, matters)| !matters.is_empty()) {
        let more = if matters.len() > each {
            format!(", the newest {each} of {}", matters.len())
        } else {
            String::new()
        };
        lines.push(format!("{BOLD}{title}{BOLD:#}{more}"));
        for matter in matters.iter().take(each) {
            lines.push(format!(
                "  {}",
                one_line(&format!("{}: {}", matter.job.slug(), matter.detail), 78)
            ));
            lines.push(format!("    {DIM}{}{DIM:#}", print::shortened(&matter.command)));
        }
    }
    if lines.is_empty() {
        lines.push("Nothing needs you.".into());
    }
    let totals: Vec<_> =
        reply.totals.iter().map(|(status, count)| format!("{count} {status}")).collect();
    let totals = if totals.is_empty() { "no jobs".into() } else { totals.join(", ") };
    let cost = reply.usage.map(|usage| format!("; {}", dollars(usage.cost))).unwrap_or_default();
    print::line(&format!("{}\nIn the last {span}: {totals}{cost}.", lines.join("\n")))
}

pub async fn recover(
    caller: &Caller,
    request: ops::recover::Request,
    json: bool,
) -> Result<ExitCode> {
    let entries = ops::recover::run(caller, request).await?;
    let line = |entry: &ops::recover::Entry| {
        let words = match (entry.action, &entry.successor) {
            (Action::NeedsCommands, _) => {
                "is left: it is, or comes after, a half-run command; --commands runs those again"
                    .into()
            }
            (Action::Failed, _) => format!(
                "cannot go on: {}",
                entry.error.as_deref().unwrap_or("it comes after one that cannot")
            ),
            (_, Some(new)) => format!("goes on as {new}"),
            (_, None) => "would go on".into(),
        };
        let items = if entry.half_run.is_empty() {
            String::new()
        } else {
            format!(
                " These items are half-run, and wait for --commands: {}.",
                listed(&entry.half_run)
            )
        };
        let hint = entry.hint.as_ref().map(|hint| format!(" Hint: {hint}.")).unwrap_or_default();
        one_line(&format!("{} {words}.{items}{hint}", entry.job), 1000)
    };
    match &entries[..] {
        _ if json => print::json(&entries),
        [] => print::line("There is nothing to recover."),
        _ => print::prose(&entries.iter().map(line).collect::<Vec<_>>().join("\n")),
    }?;
    Ok(ExitCode::from(u8::from(entries.iter().any(|entry| entry.action == Action::Failed))))
}

pub async fn pools(caller: &Caller, json: bool) -> Result<()> {
    let pools = ops::pools::run(caller).await?;
    let users = |users: &[User]| {
        let user = |user: &User| {
            if user.values.is_empty() {
                user.job.to_string()
            } else {
                format!("{} ({})", user.job, user.values.join(","))
            }
        };
        print::shortened(&one_line(&listed(&users.iter().map(user).collect::<Vec<_>>()), 1000))
    };
    let row = |it: &ops::pools::Entry| {
        vec![
            one_line(&it.name, 60),
            format!("{}/{}", it.used, it.pool.size),
            users(&it.holders),
            users(&it.waiting),
        ]
    };
    match &pools[..] {
        _ if json => print::json(&pools),
        [] => print::line("There are no pools. The setting `pools` names them."),
        _ => print::line(&table(
            &["POOL", "USED", "HELD BY", "WAITING"],
            pools.iter().map(row).collect(),
        )),
    }
}

pub async fn items(caller: &Caller, job: &str, statuses: &[Status], json: bool) -> Result<()> {
    let (_, mut items) = ops::items::run(caller, job).await?;
    items.retain(|item| statuses.is_empty() || statuses.contains(&item.status));
    let row = |item: &MemberState| {
        let notes = item
            .error
            .iter()
            .cloned()
            .chain(item.attempts.map(|count| format!("{count} attempts")));
        vec![
            item.label(),
            item.status.to_string(),
            one_line(&item.text, 80),
            one_line(&notes.collect::<Vec<_>>().join("; "), 80),
        ]
    };
    if json {
        print::json(&items)
    } else {
        print::line(&table(&["ITEM", "STATUS", "TEXT", "NOTE"], items.iter().map(row).collect()))
    }
}

pub async fn grep(caller: &Caller, pattern: &str, jobs: &[String]) -> Result<ExitCode> {
    let (mut matched, mut costly, mut out) = (false, 0, io::stdout().lock());
    let names = ShortNames::new(caller);
    ops::grep::run(caller, &Pattern::new(pattern)?, jobs, |job, line| {
        (matched, costly) = (matched || line.is_some(), costly + u64::from(line.is_none()));
        line.is_none_or(|line| writeln!(out, "{}: {line}", names.of(job)).is_ok())
    })
    .await?;
    if costly > 0 {
        print::warning(&crate::job::report::too_costly(costly));
    }
    Ok(ExitCode::from(u8::from(!matched)))
}
