//! Writing a log, and cutting it without holding up the writer's thread.

use std::cell::{Cell, RefCell};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use tempfile::NamedTempFile;
use tokio::sync::watch;

use super::backlog::Backlog;
use super::cut::Cut;
use crate::error::OrLog;
use crate::sys::{blocking, files};

/// A follower that falls this far behind, or by four caps if that is more, misses some output. A
/// stopped one must not fill the disk.
const MAX_BACKLOG_BYTES: u64 = 1 << 30;

/// From this size on a copy is flushed beforehand, since ext4 would do that in the rename.
const FLUSHED_BYTES: u64 = 16 << 20;

pub struct LogWriter {
    path: PathBuf,
    backlog: Option<Backlog>,
    cap: u64,
    file: RefCell<File>,
    cut: Cell<Cut>,
    len: Cell<u64>,
    /// The length past which the log is cut.
    limit: Cell<u64>,
    is_cutting: watch::Sender<bool>,
    /// The first thing that went wrong.
    error: RefCell<Option<String>>,
}

impl LogWriter {
    pub fn open(path: PathBuf, cap: u64, backlog: Option<Backlog>) -> io::Result<Rc<Self>> {
        let file = files::private().read(true).append(true).create(true).open(&path)?;
        // A job on another machine can have several wrappers, one after the other.
        let cut = Cut::find(&file).into();
        let len = file.metadata()?.len().into();
        let file = file.into();
        Ok(Rc::new(Self {
            path,
            backlog,
            cap,
            file,
            cut,
            len,
            limit: cap.into(),
            is_cutting: watch::Sender::default(),
            error: RefCell::default(),
        }))
    }

    pub fn output_bytes(&self) -> u64 {
        self.cut.get().output_before(self.len.get())
    }

    pub fn error(&self) -> Option<String> {
        self.error.borrow().clone()
    }

    pub fn note_error(&self, error: impl ToString) {
        self.error.borrow_mut().get_or_insert_with(|| error.to_string());
    }

    /// Returns whether the bytes are in the log.
    pub fn write(self: &Rc<Self>, bytes: &[u8]) -> bool {
        let mut file = self.file.borrow_mut();
        if let Err(error) = file.write_all(bytes) {
            self.len.set(file.metadata().map_or(self.len.get(), |file| file.len()));
            self.note_error(error);
            return false;
        }
        self.len.set(self.len.get() + bytes.len() as u64);
        if self.len.get() > self.limit.get() && !self.is_cutting.send_replace(true) {
            tokio::task::spawn_local(Rc::clone(self).cut_to_cap());
        }
        true
    }

    /// Waits until no cut is in progress. A caller that writes a flood must call this, or the cut
    /// would never catch up.
    pub async fn settled(&self) {
        _ = self.is_cutting.subscribe().wait_for(|is_cutting| !is_cutting).await;
    }

    async fn cut_to_cap(self: Rc<Self>) {
        while self.len.get() > self.limit.get() {
            let kept = self.keep_newest().await.inspect_err(|error| self.note_error(error));
            // A copy that fails, as on a full disk, is too costly to try at every write.
            self.limit.set(if kept.is_ok() { self.cap } else { self.len.get() + self.cap / 2 });
        }
        self.is_cutting.send_replace(false);
    }

    /// Keeps the start and half the cap, which leaves room enough to make copies rare.
    async fn keep_newest(&self) -> io::Result<()> {
        let path = self.path.clone();
        let before = self.cut.get();
        let len = self.len.get();
        let cap = self.cap;
        let (mut draft, cut, mut old) =
            blocking::run(move || copy_newest(&path, before, len, cap)).await?;
        // Append what has been written during the copy.
        io::copy(&mut old, draft.as_file_mut())?;
        if let Some(kept) = self.backlog.as_ref().map(|backlog| backlog.path(before.dropped)) {
            files::with_dir(&kept, || fs::hard_link(&self.path, &kept)).or_log("keep a cut log");
        }
        let new = draft.persist(&self.path)?;
        new.unlock()?;
        self.len.set(new.metadata()?.len());
        self.cut.set(cut);
        let replaced = self.file.replace(new);
        let backlog = self.backlog.clone();
        // Freeing a large file takes time too.
        blocking::run(move || {
            drop((replaced, old));
            backlog.map_or(Ok(()), |backlog| {
                backlog.prune(MAX_BACKLOG_BYTES.max(cap.saturating_mul(4)))
            })
        })
        .await
    }
}

/// Returns the new file, where it is cut, and the old one at the position `len`.
fn copy_newest(
    path: &Path,
    before: Cut,
    len: u64,
    cap: u64,
) -> io::Result<(NamedTempFile, Cut, File)> {
    let mut old = File::open(path)?;
    let mut from = len - cap / 2;
    let mut ahead = vec![0; (cap / 4).min(4096) as usize];
    old.read_exact_at(&mut ahead, from)?;
    from += memchr::memchr(b'\n', &ahead).map_or(0, |at| at as u64 + 1);

    let head = if before.dropped > 0 { before.head } else { Cut::head_to_keep(&old, cap)? };
    let dropped = before.output_before(from) - head;
    let mark = Cut::mark(head, dropped);
    let mut draft = files::locked_draft(path)?;
    io::copy(&mut (&old).take(head), draft.as_file_mut())?;
    draft.write_all(mark.as_bytes())?;
    old.seek(SeekFrom::Start(from))?;
    if io::copy(&mut (&old).take(len - from), draft.as_file_mut())? >= FLUSHED_BYTES {
        draft.as_file().sync_data()?;
    }
    Ok((draft, Cut { head, dropped, mark_len: mark.len() as u64 }, old))
}
