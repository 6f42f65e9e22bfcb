//! `worktree`: look at an ended job's work, land it, or discard it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::control::{Caller, prepare};
use crate::error::Result;
use crate::guard;
use crate::job::worktree::Change;
use crate::job::{Name, Record, Role};
use crate::sys::git::Git;
use crate::text::value::given;
use crate::text::{Excerpt, Limit, count, listed, one_line};
use crate::worktree::{self, Diff, Discarded, Landed, Landing, Work, transfer};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Diff,
    Apply,
    #[serde(alias = "cherry_pick")]
    CherryPick,
    Merge,
    Discard,
}

#[derive(Serialize)]
pub struct Reply {
    pub job: Name,
    pub changes: Vec<Change>,
    /// What was done, in words.
    pub text: String,
    /// The checkout's new HEAD.
    pub commit: Option<String>,
    /// The git ref that holds discarded work, and the folder for what git does not hold.
    pub saved: Option<String>,
    pub moved: Option<PathBuf>,
    #[serde(skip)]
    pub patch: Vec<u8>,
}

pub struct Request<'a> {
    pub job: &'a str,
    pub action: Action,
    pub diff: Diff,
    /// For what was not committed in the worktree.
    pub message: Option<String>,
    /// Whether the worktree goes once its work has landed.
    pub discard: bool,
}

impl<'a> Request<'a> {
    pub fn new(job: &'a str, action: Action) -> Self {
        Self { job, action, diff: Diff::Readable, message: None, discard: false }
    }
}

/// The jobs with a worktree, newest first, and each worktree once. A race stands for its winner.
pub fn list(caller: &Caller, with_landed: bool) -> Result<Vec<Record>> {
    let mut jobs = caller.store.unsettled()?;
    jobs.retain(|job| caller.parent.is_none() || job.parent == caller.parent);
    jobs.sort_by_key(|job| (job.plan.role == Role::Part, -job.started_at));
    let mut seen = HashSet::new();
    jobs.retain(|job| {
        let tree = job.workspace.worktree.as_ref().filter(|tree| seen.insert(tree.path.clone()));
        tree.and(job.kept_worktree())
            .is_some_and(|tree| worktree::exists(tree) && (with_landed || !tree.landed))
    });
    Ok(jobs)
}

pub async fn run(caller: &Caller, request: Request<'_>) -> Result<Reply> {
    let record = super::status::run(caller, request.job).await?;
    let tree = prepare::idle_worktree(&caller.store, &record).await?;
    let work = worktree::work(&tree)?;
    let mut reply = Reply {
        job: record.name.clone(),
        changes: work.changes.clone(),
        text: String::new(),
        commit: None,
        saved: None,
        moved: None,
        patch: Vec::new(),
    };
    let how = match request.action {
        Action::Diff => {
            let text = format!("{}: {}.", tree.path.display(), files(&work));
            return Ok(Reply { text, patch: worktree::diff(&tree, &work, request.diff)?, ..reply });
        }
        Action::Discard => None,
        Action::Apply => Some(Landing::Apply),
        _ if guard::covers(&Git::at(&tree.checkout).common_dir()?) => {
            return Err(guard::refusal("merge or cherry-pick"));
        }
        Action::CherryPick => Some(Landing::CherryPick),
        Action::Merge => Some(Landing::Merge),
    };
    let mut lines = Vec::new();
    if let Some(how) = how {
        let message = given(request.message).unwrap_or_else(|| message(&record, &work.changes));
        let (checkout, files) = (tree.checkout.display(), files(&work));
        let landed = worktree::land(&tree, &work, how, &message)?;
        prepare::note(&caller.store, &record, |tree| tree.landed = true);
        let fetched = record.progress.far.as_ref().and_then(|far| far.fetched.as_ref());
        let (copied, left) =
            fetched.map(|_| transfer::copy_fetched(&tree)).transpose()?.unwrap_or_default();
        let named =
            |paths: &[PathBuf]| listed(&Vec::from_iter(paths.iter().map(|path| path.display())));
        lines.push(match &landed {
            None if copied.len() + left.len() > 0 => {
                "It has changed no file that git tracks.".into()
            }
            None => format!("Nothing to do: {checkout} already has this work."),
            Some(_) if how == Landing::Apply => {
                format!("Applied to {checkout}, uncommitted: {files}.")
            }
            Some(Landed { object, .. }) => {
                format!(
                    "Committed in {checkout} as {:.10}: {files}.",
                    reply.commit.insert(object.clone())
                )
            }
        });
        if !copied.is_empty() {
            lines.push(format!("Copied its fetched files to {checkout}: {}.", named(&copied)));
        }
        if !left.is_empty() {
            lines.push(format!(
                "These fetched files would overwrite yours, and are not copied: {}.",
                named(&left)
            ));
        }
        reply.moved = landed.and_then(|landed| landed.rescued);
        lines.extend(reply.moved.iter().map(|dir| {
            format!(
                "Some overwritten files had more in them than git sees. Copies are in {}",
                dir.display()
            )
        }));
    }
    if how.is_some() && !request.discard {
        lines.push("The worktree stays until you discard it.".into());
    } else {
        let Discarded { saved, moved } =
            prepare::discard(&caller.store, &record, Some(work)).await.map_err(|error| {
                if how.is_some() { error.after("the work has landed, but") } else { error }
            })?;
        lines.push(format!("Removed {} and the branch {}.", tree.path.display(), tree.branch));
        let unlanded = saved.iter().filter(|_| how.is_none());
        lines.extend(
            unlanded.map(|saved| format!("To get the work back: git branch recovered {saved}")),
        );
        lines.extend(
            moved.iter().map(|dir| format!("What git does not hold is now in {}", dir.display())),
        );
        (reply.saved, reply.moved) = (saved, moved.or(reply.moved));
        if let others @ [_, ..] = &prepare::members_with_worktrees(&caller.store, &record)[..] {
            lines.push(format!("These attempts still have their worktrees: {}.", listed(others)));
        }
    }
    Ok(Reply { text: lines.join("\n"), ..reply })
}

fn files(work: &Work) -> String {
    let changed =
        if work.changes.is_empty() { "no changed files".into() } else { listed(&work.changes) };
    work.omissions().into_iter().fold(changed, |files, warning| format!("{files}; {warning}"))
}

/// A title that says what changed, and then what the job was asked.
fn message(record: &Record, changes: &[Change]) -> String {
    let asked = Excerpt::head(record.plan.work().trim(), Limit { lines: 40, bytes: 4000 });
    format!("{}\n\n{}", title(changes), asked.text)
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
