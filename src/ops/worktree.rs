//! `worktree`: look at an ended job's work, land it, or discard it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::control::{Caller, prepare};
use crate::error::{Error, OrLog, Result};
use crate::guard;
use crate::job::worktree::Change;
use crate::job::{Name, Record, Role, Worktree};
use crate::sys::git::Git;
use crate::sys::{blocking, crash};
use crate::text::listed;
use crate::text::value::given;
use crate::worktree::{self, Commits, Diff, Discarded, Landed, Landing, Work, transfer};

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
    /// Whether a diff has only what has changed since the last steer.
    pub since_steer: bool,
    /// For what was not committed in the worktree.
    pub message: Option<String>,
    /// Whether the worktree goes once its work has landed.
    pub discard: bool,
    /// Skips the commit hooks. Only a person may.
    pub no_verify: bool,
}

impl<'a> Request<'a> {
    pub fn new(job: &'a str, action: Action) -> Self {
        Self {
            job,
            action,
            diff: Diff::Readable,
            since_steer: false,
            message: None,
            discard: false,
            no_verify: false,
        }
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
    // A job that was lost, or stopped while git looked at its files, has not counted them.
    for job in jobs.iter_mut().filter(|job| !job.is_live() && job.progress.changes.is_none()) {
        if let Some(tree) = &mut job.workspace.worktree {
            job.progress.changes = worktree::measure(tree).or_log("count a job's changes");
        }
    }
    Ok(jobs)
}

pub async fn run(caller: &Caller, request: Request<'_>) -> Result<Reply> {
    if request.no_verify && caller.lineage().by_model {
        return Err(Error::refused("only a person can skip the commit hooks")
            .hint("leave --no-verify out, and fix what the hooks report"));
    }
    let record = super::status::run(caller, request.job).await?;
    let tree = match request.action {
        Action::Diff => prepare::worktree_of(&caller.store, &record).await?,
        _ => prepare::idle_worktree(&caller.store, &record).await?,
    };
    let tree = if request.since_steer { worktree::since_steer(&tree)? } else { tree };
    let mut reply = Reply {
        job: record.name.clone(),
        changes: record.progress.changes.clone().unwrap_or_default(),
        text: String::new(),
        commit: None,
        saved: None,
        moved: None,
        patch: Vec::new(),
    };
    let job = Job { caller, record, tree };
    if job.repeat_discard(&request, &mut reply).await? {
        return Ok(reply);
    }
    let work = job.in_background(worktree::work).await?;
    reply.changes = work.changes.clone();
    let how = match request.action {
        Action::Diff => {
            let text = format!("{}: {}.", job.tree.path.display(), files(&work));
            let patch = worktree::diff(&job.tree, &work, request.diff)?;
            return Ok(Reply { text, patch, ..reply });
        }
        Action::Discard => return job.discard(work, false, &mut reply).await.map(|()| reply),
        Action::Apply => Landing::Apply,
        _ if guard::covers(&Git::at(&job.tree.checkout).common_dir()?) => {
            return Err(guard::refusal("merge or cherry-pick"));
        }
        Action::CherryPick => Landing::CherryPick,
        Action::Merge => Landing::Merge,
    };
    let commits = Commits {
        message: given(request.message)
            .unwrap_or_else(|| worktree::message::for_work(&job.record, &work.changes)),
        merge_message: worktree::message::for_merge(&job.record, &job.tree, &work.changes),
        run_hooks: !request.no_verify,
    };
    let landed = Arc::new(work);
    job.land(Arc::clone(&landed), how, commits, &mut reply).await?;

    let after = |error: Error| error.after("the work has landed, but");
    let landed = Arc::into_inner(landed).expect("the landing is over");
    let landed_tree = landed.tree.clone();
    let work = job.in_background(|tree| landed.refreshed(tree)).await.map_err(after)?;
    let is_all = work.tree == landed_tree;
    prepare::note(&caller.store, &job.record, |tree| tree.landed = is_all);
    crash::point();
    if !is_all {
        reply.say("The worktree has changed meanwhile, so it stays. Land it again for the rest.");
    } else if request.discard {
        job.discard(work, true, &mut reply).await.map_err(after)?;
    } else {
        reply.say("The worktree stays until you discard it.");
    }
    Ok(reply)
}

impl Reply {
    fn say(&mut self, line: impl AsRef<str>) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.text.push_str(line.as_ref());
    }
}

/// An ended job with a worktree.
struct Job<'a> {
    caller: &'a Caller,
    record: Record,
    tree: Worktree,
}

impl Job<'_> {
    /// Hooks and signing can take minutes, and a server has other calls to answer meanwhile.
    async fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Worktree) -> T + Send + 'static,
    ) -> T {
        let tree = self.tree.clone();
        blocking::run(move || work(&tree)).await
    }

    async fn land(
        &self,
        work: Arc<Work>,
        how: Landing,
        commits: Commits,
        reply: &mut Reply,
    ) -> Result<()> {
        let checkout = self.tree.checkout.display();
        let files = files(&work);
        let landed =
            self.in_background(move |tree| worktree::land(tree, &work, how, &commits)).await?;
        let (copied, left) = match self.record.progress.far.as_ref().map(|far| &far.fetched) {
            Some(Some(_)) => transfer::copy_fetched(&self.tree)?,
            _ => Default::default(),
        };
        match &landed {
            None if copied.len() + left.len() > 0 => {
                reply.say("It has changed no file that git tracks.");
            }
            None => reply.say(format!("Nothing to do: {checkout} already has this work.")),
            Some(_) if how == Landing::Apply => {
                reply.say(format!("Applied to {checkout}, uncommitted: {files}."));
            }
            Some(Landed { object, .. }) => {
                reply.say(format!("Committed in {checkout} as {object:.10}: {files}."));
                reply.commit = Some(object.clone());
            }
        }
        let named =
            |paths: &[PathBuf]| listed(&Vec::from_iter(paths.iter().map(|path| path.display())));
        if !copied.is_empty() {
            reply.say(format!("Copied its fetched files to {checkout}: {}.", named(&copied)));
        }
        if !left.is_empty() {
            reply.say(format!(
                "These fetched files would overwrite yours, and are not copied: {}.",
                named(&left)
            ));
        }
        if let Some(dir) = landed.and_then(|landed| landed.rescued) {
            reply.say(format!(
                "Some overwritten files had more in them than git sees. Copies are in {}",
                dir.display()
            ));
            reply.moved = Some(dir);
        }
        Ok(())
    }

    async fn discard(&self, work: Work, has_landed: bool, reply: &mut Reply) -> Result<()> {
        let discarded = prepare::discard(&self.caller.store, &self.record, Some(work)).await?;
        crash::point();
        self.report(discarded, has_landed, reply);
        Ok(())
    }

    /// Finishes a discard that was interrupted. True if the request has nothing more to do.
    async fn repeat_discard(&self, request: &Request<'_>, reply: &mut Reply) -> Result<bool> {
        let Some(discarded) = self.in_background(worktree::removed).await? else {
            return Ok(false);
        };
        prepare::note(&self.caller.store, &self.record, |tree| {
            tree.removed = true;
            tree.saved = discarded.saved.clone();
        });
        let has_landed = self.record.workspace.worktree.as_ref().is_some_and(|tree| tree.landed);
        if request.discard && has_landed {
            reply.say(format!("Its work has landed in {} already.", self.tree.checkout.display()));
        } else if request.action != Action::Discard {
            return Ok(false);
        }
        self.report(discarded, request.discard, reply);
        Ok(true)
    }

    fn report(&self, Discarded { saved, moved }: Discarded, has_landed: bool, reply: &mut Reply) {
        let Worktree { path, branch, .. } = &self.tree;
        reply.say(format!("Removed {} and the branch {branch}.", path.display()));
        if !has_landed && let Some(saved) = &saved {
            reply.say(format!("To get the work back: git branch recovered {saved}"));
        }
        reply.saved = saved;
        if let Some(dir) = moved {
            reply.say(format!("What git does not hold is now in {}", dir.display()));
            reply.moved = Some(dir);
        }
        let others = prepare::members_with_worktrees(&self.caller.store, &self.record);
        if !others.is_empty() {
            reply.say(format!("These attempts still have their worktrees: {}.", listed(&others)));
        }
    }
}

fn files(work: &Work) -> String {
    let changed =
        if work.changes.is_empty() { "no changed files".into() } else { listed(&work.changes) };
    work.omissions().into_iter().fold(changed, |files, warning| format!("{files}; {warning}"))
}
