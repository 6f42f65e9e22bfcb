//! The verbs that look at many jobs at once.

use std::io::{self, Write};
use std::process::ExitCode;

use super::print;
use crate::control::Caller;
use crate::control::short_names::ShortNames;
use crate::error::Result;
use crate::job::{MemberState, Status};
use crate::ops;
use crate::ops::pools::User;
use crate::ops::recover::Action;
use crate::text::{Pattern, listed, one_line, table};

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
    let mut matched = false;
    let mut costly = 0;
    let mut out = io::stdout().lock();
    let names = ShortNames::new(caller);
    ops::grep::run(caller, &Pattern::new(pattern)?, jobs, |job, line| {
        matched = matched || line.is_some();
        costly += u64::from(line.is_none());
        line.is_none_or(|line| writeln!(out, "{}: {line}", names.of(job)).is_ok())
    })
    .await?;
    if costly > 0 {
        print::warning(&crate::job::report::too_costly(costly));
    }
    Ok(ExitCode::from(u8::from(!matched)))
}
