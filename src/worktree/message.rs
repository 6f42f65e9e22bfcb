//! The messages of a landing's commits. A command line can hold a secret, so no part of one goes
//! into them.

use std::path::Path;

use crate::job::worktree::Change;
use crate::job::{Record, Work, Worktree};
use crate::text::{Excerpt, Limit, count, one_line};

/// A title that says what changed, and then what an agent was asked.
pub fn for_work(record: &Record, changes: &[Change]) -> String {
    match record.plan.kind.work() {
        Work::Command(_) => title(changes),
        Work::Prompt(prompt) => {
            let asked = Excerpt::head(prompt, Limit { lines: 40, bytes: 4000 });
            format!("{}\n\n{}", title(changes), asked.text)
        }
    }
}

pub fn for_merge(record: &Record, worktree: &Worktree, changes: &[Change]) -> String {
    match record.plan.kind.work() {
        Work::Command(command) if may_quote(&record.plan.slug, command) => {
            format!("Merge \"{}\"", title(changes))
        }
        _ => format!("Merge branch '{}'", worktree.branch),
    }
}

/// A job that was given no name is named after its first words, and so is its branch.
fn may_quote(slug: &str, command: &str) -> bool {
    let command = command.to_ascii_lowercase();
    slug.split('-').any(|word| word.len() > 3 && command.contains(word))
}

fn title(changes: &[Change]) -> String {
    const WIDTH: usize = 72;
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
