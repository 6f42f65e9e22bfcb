//! Carrying out the plan. Each step can be repeated, so after a crash another undo finishes.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use super::copies::{self, Copies};
use super::plan::{self, UndoStep};
use super::turn::Turn;
use super::{Capture, Moment, Obstacle, Project, State};
use crate::error::OrLog;
use crate::job::Millis;
use crate::sys::{self, files};

#[derive(Default)]
pub struct Restored {
    /// As they turned out, with paths relative to the project.
    pub(super) steps: Vec<UndoStep>,
    /// The folder with the versions that are not in the project now, if there are any.
    pub(super) kept_in: Option<PathBuf>,
}

struct Undo<'a> {
    project: &'a Project,
    copies: &'a Copies,
    session: &'a str,
    captures: Vec<Capture>,
    time: Millis,
}

/// Cannot fail: a file that gives trouble is left, and the others go on.
pub fn run(project: &Project, copies: &Copies, session: &str, turn: &Turn) -> Restored {
    let undo = Undo { project, copies, session, captures: turn.captures(), time: sys::now() };
    let look = |path: &Path| project.read(path).map_or_else(State::Unknown, |(state, _)| state);
    let mut steps = plan::make(&undo.captures, look, |hash| undo.bytes(hash).is_some());
    let mut move_failed = false;
    for step in &mut steps {
        if move_failed {
            step.spare_if_moved();
        }
        if let Err(obstacle) = undo.apply(step) {
            step.leave(obstacle);
            move_failed |= step.moved;
        }
        if let (Some(_), State::File { hash, .. }) = (&step.obstacle, &step.original)
            && let Some(bytes) = undo.bytes(hash)
            && project.admit(&step.path) != Err(Obstacle::Outside)
        {
            undo.keep("before", &step.path, &bytes).or_log("keep the undone file");
        }
        step.path = project.shorten(&step.path).to_owned();
    }
    undo.remove_new_dirs();
    Restored {
        steps,
        kept_in: copies.undone_dir(session, undo.time).ok().filter(|dir| dir.exists()),
    }
}

impl Undo<'_> {
    fn bytes(&self, hash: &str) -> Option<Vec<u8>> {
        let sessions: BTreeSet<_> = self.captures.iter().map(|capture| &capture.session).collect();
        sessions.into_iter().find_map(|session| self.copies.get(session, hash))
    }

    fn keep(&self, side: &str, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let dir = self.copies.undone_dir(self.session, self.time)?.join(side);
        let names = self.project.shorten(path).iter().filter(|&name| name != "..");
        copies::save(&dir.join(names.collect::<PathBuf>()), bytes)
    }

    fn apply(&self, step: &UndoStep) -> Result<(), Obstacle> {
        let Some(goal) = &step.goal else { return Ok(()) };
        let path = &step.path;
        let unchanged = || match self.project.read(path)? {
            (state, bytes) if state == step.now => Ok(bytes),
            _ => Err(Obstacle::ChangedAfter),
        };
        if let Some(bytes) = unchanged()? {
            self.keep("after", path, &bytes)?;
        }
        let State::File { hash, mode } = goal else {
            unchanged()?;
            return Ok(fs::remove_file(path)?);
        };
        let bytes = self.bytes(hash).ok_or(Obstacle::Expired)?;
        let fill = |mut file: &File| {
            file.write_all(&bytes)?;
            file.set_permissions(Permissions::from_mode(*mode))?;
            file.sync_all()
        };
        let present = files::optional(fs::metadata(path))?;
        // The agent wrote through to the file's other names, which a rename would not reach.
        if present.as_ref().is_some_and(|file| file.nlink() > 1) {
            unchanged()?;
            return Ok(fill(&File::create(path)?)?);
        }
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let draft = files::draft(path)?;
        if let Some(file) = present {
            fchown(draft.as_file(), Some(file.uid()), Some(file.gid()))
                .or_log("restore a file's owner");
        }
        fill(draft.as_file())?;
        // Check again as late as possible, since an editor may have saved during the sync.
        unchanged()?;
        draft.persist(path).map_err(io::Error::from)?;
        Ok(())
    }

    /// Removes the folders that a call created, innermost first, unless they contain anything.
    fn remove_new_dirs(&self) {
        let mut dirs = BTreeSet::new();
        for (at, before) in self.captures.iter().enumerate() {
            let end = self.captures[at + 1..].iter().find(|later| later.call == before.call);
            if before.moment == Moment::Before
                && end.is_some_and(|end| end.moment != Moment::Blocked)
            {
                dirs.extend(before.files.iter().flat_map(|seen| &seen.missing_dirs));
            }
        }
        for dir in dirs.into_iter().rev().filter(|dir| self.project.admit(dir).is_ok()) {
            _ = fs::remove_dir(dir);
        }
    }
}
