//! The files that come back from a remote job. They are gathered in the job's own folder, and become
//! its worktree only once all of them are here.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::link::{self, Reply};
use crate::error::{Context, Error, Result};
use crate::job::Worktree;
use crate::sys::{blocking, files};
use crate::worker::Run;
use crate::worktree::{self, Made, transfer};

pub struct Results<'a> {
    run: &'a Run,
    pack: Option<File>,
    tree: Option<String>,
    fetched: Vec<PathBuf>,
    /// The last of those, which is still coming.
    file: Option<File>,
    failure: Option<Error>,
}

impl<'a> Results<'a> {
    pub fn new(run: &'a Run) -> Self {
        Self { run, pack: None, tree: None, fetched: Vec::new(), file: None, failure: None }
    }

    fn folder(&self) -> PathBuf {
        self.run.store.job_dir(&self.run.name).join("fetched")
    }

    pub fn take(&mut self, reply: Reply, bytes: &[u8]) {
        let taken = self.try_take(reply, bytes);
        self.failure = self.failure.take().or(taken.err());
    }

    fn try_take(&mut self, reply: Reply, bytes: &[u8]) -> Result<()> {
        match reply {
            Reply::Pack => {
                let pack = self.pack.take().map_or_else(tempfile::tempfile, Ok);
                pack.and_then(|pack| self.pack.insert(pack).write_all(bytes))
                    .cannot("write a pack")?;
            }
            Reply::Tree(tree) => self.tree = Some(tree),
            Reply::File { path, is_executable } => {
                self.file = None;
                let (place, mode) = (
                    transfer::place_for(&self.folder(), &path)?,
                    if is_executable { 0o777 } else { 0o666 },
                );
                let create = || {
                    File::options().write(true).create(true).truncate(true).mode(mode).open(&place)
                };
                self.file = Some(
                    files::with_dir(&place, create).cannot(format!("write {}", place.display()))?,
                );
                self.fetched.push(path);
            }
            Reply::Piece => self
                .file
                .iter_mut()
                .try_for_each(|file| file.write_all(bytes))
                .cannot("write a fetched file")?,
            _ => {}
        }
        Ok(())
    }

    /// If that fails, the remote files stay where they are, and the record says so.
    pub async fn finish(&mut self, remote_failure: Option<Error>) {
        let kept = self.keep().await;
        if let Some(error) = remote_failure.or(self.failure.take()).or(kept.err()) {
            let (run, machine) = (self.run, link::host(&self.run.plan));
            let dir = run.remote(|remote| remote.cwd.clone()).unwrap_or_default();
            run.remote(|remote| {
                remote.stranded = Some(format!(
                    "Its files have not all come back, and are still in {machine}:{} ({error}). Once you have them, remove that tree.",
                    dir.display()
                ))
            });
        }
    }

    async fn keep(&mut self) -> Result<()> {
        let (run, folder) = (self.run, self.folder());
        let Some(code) = run.remote(|remote| remote.code.clone()) else {
            run.remote(|remote| remote.fetched = (!self.fetched.is_empty()).then_some(folder));
            return Ok(());
        };
        if self.tree.is_none() && self.fetched.is_empty() || run.worktree().is_some() {
            return Ok(());
        }
        let has_fetched = !self.fetched.is_empty();
        let (pack, tree, fetched) = (
            self.pack.take(),
            self.tree.take().unwrap_or(code.tree.clone()),
            std::mem::take(&mut self.fetched),
        );
        let (plan, settings, launch) =
            (run.plan.clone(), run.settings.clone(), run.store.begin_launch()?);
        let make = move || {
            pack.into_iter().try_for_each(|pack| transfer::unpack(&transfer::home(&code), pack))?;
            let mut note = |tree: &Worktree, made: &Made| {
                launch.note(&(tree, made)).cannot("note the worktree")
            };
            let mut worktree =
                transfer::bring_back(&code, &plan.dir, &tree, &plan.slug, &settings, &mut note)?;
            fetched.iter().try_for_each(|path| {
                move_in(&folder.join(path), &worktree.path, &worktree.subdir.join(path))
            })?;
            // In use, so that not even a fetched cache counts as nothing.
            let changes = worktree::tidy(&mut worktree, true);
            Ok::<_, Error>((worktree, changes, launch))
        };
        let (worktree, changes, launch) = blocking::run(make).await?;
        run.remote(|remote| {
            remote.fetched = has_fetched.then(|| worktree.path.join(&worktree.subdir))
        });
        run.update(|record| {
            (record.workspace.worktree, record.progress.changes) = (Some(worktree), changes)
        })?;
        run.store.end_launch(&launch.id)
    }
}

fn move_in(file: &Path, top: &Path, path: &Path) -> Result<()> {
    let place = transfer::place_for(top, path)?;
    files::discard(&place);
    let across = |_| fs::copy(file, &place).and_then(|_| fs::remove_file(file));
    files::with_dir(&place, || fs::rename(file, &place))
        .or_else(across)
        .and_then(|()| files::sync(&place))
        .cannot(format!("write {}", place.display()))
}
