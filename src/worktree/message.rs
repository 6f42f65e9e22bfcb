//! The messages of a landing's commits. A command line can hold a secret, so no part of one goes
//! into them.

use std::path::Path;

use crate::job::worktree::Change;
use crate::job::{Assignment, Combine, Record, Worktree};
use crate::text::{Excerpt, Limit, count, one_line};

const WIDTH: usize = 72;

/// An agent's task or, for a command or a graph, a title that says which files changed.
pub fn for_work(record: &Record, changes: &[Change]) -> String {
    match record.plan.kind.work() {
        Assignment::Prompt(graph) if is_graph(record) => format!("{}\n\n{graph}", title(changes)),
        Assignment::Prompt(task) => of_task(task).unwrap_or_else(|| title(changes)),
        Assignment::Command(_) => title(changes),
    }
}

pub fn for_merge(record: &Record, worktree: &Worktree, changes: &[Change]) -> String {
    match record.plan.kind.work() {
        Assignment::Prompt(_) => for_work(record, changes),
        Assignment::Command(command) if may_quote(&record.plan.slug, command) => {
            format!("Merge \"{}\"", title(changes))
        }
        Assignment::Command(_) => format!("Merge branch '{}'", worktree.branch),
    }
}

fn is_graph(record: &Record) -> bool {
    record.plan.kind.group().is_some_and(|group| group.combine == Combine::Merge)
}

/// The title is the first sentence that asks for something. The body is the whole task, unless the
/// title has it all.
pub fn of_task(task: &str) -> Option<String> {
    let task = Excerpt::head(task.trim(), Limit { lines: 40, bytes: 4000 }).text;
    let sentences = sentences(&task);
    let first = sentences.iter().find(|it| !is_preamble(it)).or(sentences.first())?;
    let mut title = one_line(first.trim_end_matches(['.', ':']), WIDTH);
    // Cut between words.
    if let Some((words, _)) = title.strip_suffix('…').and_then(|cut| cut.rsplit_once(' ')) {
        title = format!("{}…", words.trim_end_matches([',', ';', ':']));
    }
    let has_all = title == task.trim_end().trim_end_matches('.');
    Some(if has_all { title } else { format!("{title}\n\n{}", task.trim_end()) })
}

/// Without the marks of Markdown's headings and lists. A sentence goes on in the next line if that
/// begins in lower case.
fn sentences(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for line in text.lines().map(str::trim) {
        match lines.last_mut() {
            Some(last) if !last.is_empty() && line.starts_with(char::is_lowercase) => {
                *last += &format!(" {line}");
            }
            _ => lines.push(line.trim_start_matches(['#', '-', '*', ' ']).to_owned()),
        }
    }
    let mut sentences = Vec::new();
    for line in &lines {
        let mut start = 0;
        for (at, _) in line.match_indices(". ") {
            if line[at + 2..].starts_with(char::is_uppercase) {
                sentences.push(line[start..at].to_owned());
                start = at + 2;
            }
        }
        sentences.push(line[start..].to_owned());
    }
    sentences.retain(|sentence| sentence.contains(char::is_alphanumeric));
    sentences
}

/// Models often begin a task with a heading, or by saying where the worker is.
fn is_preamble(sentence: &str) -> bool {
    let sentence = sentence.trim_end_matches([':', '*']).to_lowercase();
    ["task", "goal", "context", "background"].contains(&sentence.as_str())
        || ["you are ", "you're ", "context:"].iter().any(|start| sentence.starts_with(start))
}

/// A job that was given no name is named after its first words, and so is its branch.
fn may_quote(slug: &str, command: &str) -> bool {
    let command = command.to_ascii_lowercase();
    slug.split('-').any(|word| word.len() > 3 && command.contains(word))
}

fn title(changes: &[Change]) -> String {
    let are_all = |status| changes.iter().all(|change| change.status == status);
    let verb = [('A', "Add"), ('D', "Remove")]
        .iter()
        .find(|(status, _)| are_all(*status))
        .map_or("Update", |it| it.1);
    let paths: Vec<_> = changes.iter().map(|change| change.path.as_str()).collect();
    let first = Path::new(paths.first().unwrap_or(&""));
    let shared = first
        .ancestors()
        .skip(1)
        .find(|dir| paths.iter().all(|path| Path::new(path).starts_with(dir)));
    let counted = format!("{verb} {}", count(paths.len(), "file"));
    let placed = shared
        .filter(|dir| *dir != Path::new(""))
        .map(|dir| format!("{counted} in {}", dir.display()));
    let mut titles = [format!("{verb} {}", paths.join(", "))].into_iter().chain(placed);
    titles
        .find(|title| title.chars().count() <= WIDTH)
        .map_or(counted, |title| one_line(&title, WIDTH))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_is_what_the_task_first_asks_for() {
        assert_eq!(of_task(" Fix add.\n").unwrap(), "Fix add");
        assert_eq!(of_task("Fix a.b. Keep c.").unwrap(), "Fix a.b\n\nFix a.b. Keep c.");
        assert_eq!(of_task("---"), None);
        let title = |task: &str| of_task(task).unwrap().lines().next().unwrap().to_owned();
        assert_eq!(
            title("You are in a Go project.\n\n## Task\nAdd a\nflag.\nTest it."),
            "Add a flag"
        );
        assert_eq!(title("Handle odd names, e.g. spaces"), "Handle odd names, e.g. spaces");
        assert_eq!(title(&"Rename this, ".repeat(9)), "Rename this, ".repeat(4) + "Rename this…");
    }

    #[test]
    fn a_title_names_the_files_or_else_their_folder() {
        let titled = |status, paths: &[String]| {
            title(
                &paths.iter().map(|path| Change { status, path: path.clone() }).collect::<Vec<_>>(),
            )
        };
        let many: Vec<_> = (0..30).map(|n| format!("src/api/{n}.rs")).collect();
        assert_eq!(titled('A', &many[..2]), "Add src/api/0.rs, src/api/1.rs");
        assert_eq!(titled('D', &many), "Remove 30 files in src/api");
        assert_eq!(titled('M', &[many, vec!["README".into()]].concat()), "Update 31 files");
    }
}
