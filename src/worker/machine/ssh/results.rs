//! The files that come back from a remote job. They are gathered in the job's own folder, and go into
//! a worktree only once all of them are here.

use super::messages;
use super::parcel::{Parcel, Piece};
use crate::error::{Context, Error, Result};
use crate::job::{Outcome, Status, Worktree};
use crate::sys::blocking;
use crate::worker::Run;
use crate::worktree::transfer::{self, Arrival, FILES};
use crate::worktree::{self, Made};

pub struct Results<'a> {
    run: &'a Run,
    parcel: Parcel,
}

/// The worktree that the job is sent from, and that its changes go back into: its own or, for a step
/// of a chain, the chain's.
pub fn worktree_of(run: &Run) -> Option<Worktree> {
    if run.plan.isolation.is_some() {
        return run.worktree();
    }
    let whole = run.record().part_of().cloned()?;
    let tree = run.store.read(&whole).ok()??.workspace.worktree?;
    run.cwd.starts_with(&tree.path).then_some(tree)
}

impl<'a> Results<'a> {
    pub fn new(run: &'a Run) -> Self {
        Self { run, parcel: Parcel::new(run.store.job_dir(&run.name)) }
    }

    pub fn take(&mut self, piece: Piece, bytes: &[u8]) {
        self.parcel.take(piece, bytes);
    }

    /// Returns the job's outcome. If its files have not all come, they stay where they are, and it
    /// has failed.
    pub async fn finish(
        &mut self,
        outcome: Outcome,
        tree: Option<String>,
        remote_failure: Option<Error>,
    ) -> Outcome {
        let kept = self.keep(tree).await;
        let Some(error) = remote_failure.or(kept.err()) else { return outcome };
        let host = messages::host(&self.run.plan);
        self.run.remote(|remote| {
            let dir = remote.cwd.clone().unwrap_or_default();
            remote.stranded = Some(format!(
                "Its files have not all come back, and are still in {host}:{} ({error}). Once you have them, remove that tree.",
                dir.display()
            ));
        });
        match outcome.status {
            Status::Done | Status::Partial => Outcome::failed("its files have not all come back"),
            _ => outcome,
        }
    }

    async fn keep(&mut self, tree: Option<String>) -> Result<()> {
        let run = self.run;
        if self.parcel.is_empty() {
            return Ok(());
        }
        let arrived = self.parcel.finish()?;
        let files = arrived.path().join(FILES);
        let has_fetched = files.exists();
        let Some(code) = run.remote(|remote| remote.code.clone()) else {
            let folder = run.store.job_dir(&run.name).join("fetched");
            run.remote(|remote| remote.fetched = Some(folder.clone()));
            return blocking::run(move || transfer::move_in(&files, &folder).map(drop)).await;
        };
        let tree = tree.unwrap_or(code.tree.clone());
        let arrival = Arrival { code, tree, dir: arrived.path().to_owned() };
        let worktree = match worktree_of(run) {
            Some(own) => {
                blocking::run(move || transfer::write_back(&arrival, &own).map(|()| own)).await?
            }
            None => match run.worktree() {
                // An earlier wrapper has made it, and died before it could note the outcome.
                Some(made) => made,
                None => self.make_worktree(arrival).await?,
            },
        };
        if has_fetched {
            run.remote(|remote| remote.fetched = Some(worktree.path.join(&worktree.subdir)));
        }
        Ok(())
    }

    async fn make_worktree(&self, arrival: Arrival) -> Result<Worktree> {
        let run = self.run;
        let plan = run.plan.clone();
        let settings = run.settings.clone();
        let launch = run.store.begin_launch()?;
        let make = move || {
            let mut note = |tree: &Worktree, made: &Made| {
                launch.note(&(tree, made)).cannot("note the worktree")
            };
            let mut worktree =
                transfer::bring_back(&arrival, &plan.dir, &plan.slug, &settings, &mut note)?;
            // Treat it as in use, so that it is kept even if it only holds a fetched cache.
            let changes = worktree::tidy(&mut worktree, true);
            Ok::<_, Error>((worktree, changes, launch))
        };
        let (worktree, changes, launch) = blocking::run(make).await?;
        run.update(|record| {
            record.workspace.worktree = Some(worktree.clone());
            record.progress.changes = changes;
        })?;
        run.store.end_launch(&launch.id).map(|()| worktree)
    }
}
