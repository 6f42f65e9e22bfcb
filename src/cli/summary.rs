//! `summary` on one screen.

use super::print::{self, BOLD, DIM};
use crate::control::{Caller, backlog};
use crate::error::Result;
use crate::job::Millis;
use crate::job::usage::dollars;
use crate::ops::summary::{self, Backlog, Matter, Reply};
use crate::text::one_line;

/// The columns and rows to fill where the output is no terminal.
const USUAL_SCREEN: (usize, usize) = (80, 24);

/// The totals, the count of what is left out, and the shell's prompts before and after.
const OTHER_LINES: usize = 4;

struct Section<'a> {
    title: String,
    /// Whether its jobs stand still until the person acts.
    is_urgent: bool,
    is_here: bool,
    matters: Vec<&'a Matter>,
    shown: usize,
}

pub async fn run(caller: &Caller, since: Millis, span: &str, json: bool) -> Result<()> {
    let reply = summary::run(caller, since).await?;
    if json {
        return print::json(&reply);
    }
    let size = terminal_size::terminal_size_of(std::io::stdout());
    let (width, height) = size.map_or(USUAL_SCREEN, |(w, h)| (w.0.into(), h.0.into()));
    let mut sections = sections(&reply);
    fit(&mut sections, height.saturating_sub(OTHER_LINES));

    // A long backlog scrolls off the top, so the lines that need the person come last.
    let mut lines = Vec::new();
    for Backlog { job, items } in &reply.backlogs {
        lines.push(format!("{BOLD}Backlog {}{BOLD:#}: {}", job.slug(), backlog::totals(items)));
        let alike = items.chunk_by(|a, b| a.state == b.state).rev();
        lines.extend(
            alike.flat_map(backlog::lines).map(|line| format!("  {}", print::shortened(&line))),
        );
    }
    for Section { title, matters, shown, .. } in sections.iter().filter(|it| it.shown > 0) {
        let more =
            (*shown < matters.len()).then(|| format!(", the newest {shown} of {}", matters.len()));
        lines.push(format!("{BOLD}{title}{BOLD:#}{}", more.unwrap_or_default()));
        lines.extend(matters[..*shown].iter().flat_map(|matter| entry(matter, width)));
    }
    let left_out: usize = sections.iter().map(|it| it.matters.len() - it.shown).sum();
    if lines.is_empty() {
        lines.push("Nothing needs you.".into());
    } else if left_out > 0 {
        lines.push(format!(
            "{DIM}{left_out} more did not fit. --json has all, and `pi-bg dismiss JOB` makes room.{DIM:#}"
        ));
    }
    let totals: Vec<_> =
        reply.totals.iter().map(|(status, count)| format!("{count} {status}")).collect();
    let totals = if totals.is_empty() { "no jobs".into() } else { totals.join(", ") };
    let cost = reply.usage.map(|usage| format!("; {}", dollars(usage.cost))).unwrap_or_default();
    print::line(&format!("{}\nIn the last {span}: {totals}{cost}.", lines.join("\n")))
}

/// Those of this project come first.
fn sections(reply: &Reply) -> Vec<Section<'_>> {
    let kinds = [
        ("Questions", true, &reply.questions),
        ("Paused", true, &reply.paused),
        ("Failures", false, &reply.failures),
        ("Work to land", false, &reply.to_land),
        ("To recover", false, &reply.to_recover),
    ];
    let mut sections = Vec::new();
    for (is_here, place) in [(true, ""), (false, " in other projects")] {
        for (title, is_urgent, all) in kinds {
            let matters: Vec<_> = all.iter().filter(|it| it.in_this_project == is_here).collect();
            if !matters.is_empty() {
                let title = format!("{title}{place}");
                sections.push(Section { title, is_urgent, is_here, matters, shown: 0 });
            }
        }
    }
    sections
}

/// Shares out the available lines in turns: first among this project's sections and other projects'
/// questions, and then among the rest. At least one entry is shown, however small the screen is.
fn fit(sections: &mut [Section], room: usize) {
    let mut used = 0;
    for is_first in [true, false] {
        loop {
            let before = used;
            for section in sections.iter_mut().filter(|it| (it.is_here || it.is_urgent) == is_first)
            {
                let Some(next) = section.matters.get(section.shown) else { continue };
                let lines = entry(next, USUAL_SCREEN.0).len() + usize::from(section.shown == 0);
                if used + lines <= room || used == 0 {
                    used += lines;
                    section.shown += 1;
                }
            }
            if used == before {
                break;
            }
        }
    }
}

fn entry(matter: &Matter, width: usize) -> Vec<String> {
    let short = |text: &str, indent: usize| one_line(text, width.saturating_sub(indent).max(20));
    let mut lines =
        vec![format!("  {}", short(&format!("{}: {}", matter.job.slug(), matter.detail), 2))];
    lines.extend(matter.task.iter().map(|task| format!("    {}", short(&format!("> {task}"), 4))));
    if !matter.in_this_project {
        lines.push(format!("    {}", short(&format!("in {}", matter.dir.display()), 4)));
    }
    lines.push(format!("    {DIM}{}{DIM:#}", print::shortened(&matter.command)));
    lines
}
