//! Where a job's output goes: to the log, the pane, and the search for `--notify-on`.

use std::rc::Rc;

use super::Run;
use crate::error::Result;
use crate::job::{Notice, NoticeKind, Record, report};
use crate::settings::Settings;
use crate::store::log::LogWriter;
use crate::store::{Store, WRITE_RETRY};
use crate::sys;
use crate::sys::terminal::Terminal;
use crate::text::pattern::Search;
use crate::text::{self, Pattern};

const CHUNK: usize = 64 * 1024;

/// More than a pipe or a terminal holds. Only a process that could not be stopped writes on.
const MAX_BUFFERED_CHUNKS: usize = 64;

pub struct Output {
    log: LogWriter,
    pub(super) log_error: Option<String>,
    search: Option<Search>,
    captured: Vec<Rc<Terminal>>,
}

impl Output {
    pub fn open(store: &Store, record: &Record, settings: &Settings) -> Result<Self> {
        let log = LogWriter::open(store.log_path(&record.name), settings.max_log_bytes);
        let pattern = record.plan.kind.notify_on().map(Pattern::new).transpose()?;
        Ok(Self {
            log: log.map_err(store.cannot("open the log"))?,
            log_error: None,
            search: pattern.as_ref().map(Pattern::search),
            captured: Vec::new(),
        })
    }

    pub fn describe(&self, record: &mut Record) {
        record.output_bytes = self.log.output_bytes();
        record.log_error.clone_from(&self.log_error);
    }
}

impl Run {
    /// A log that cannot be written is noted in the record; the job goes on.
    pub(super) fn print(&self, bytes: &[u8]) {
        let mut output = self.output.borrow_mut();
        // Before the log, so that a waiter who sees the line also sees the notice about it.
        let search = output.search.as_mut();
        if let Some(line) = search.and_then(|s| s.push(bytes).or_else(|| s.unfinished())) {
            output.search = None;
            self.post_match(line);
        }
        if let Err(error) = output.log.write(bytes) {
            output.log_error.get_or_insert(error.to_string());
        }
        self.changes.send_replace(());
        self.pane.show(bytes);
    }

    /// A line of pi-bg's own, among the output.
    pub(super) fn say(&self, text: &str) {
        self.print(format!("[pi-bg] {}\n", text::clean(text)).as_bytes());
    }

    fn post_match(&self, line: String) {
        let record = self.record();
        let (store, Some(parent)) = (self.store.clone(), record.parent.clone()) else { return };
        let text = report::matched(&record, &line);
        let notice = Notice::new(&record, NoticeKind::Matched, text, sys::now());
        let notice = Notice { line: Some(line), ..notice };
        let is_posted = move || store.post(&parent, &notice).is_ok();
        if !is_posted() {
            tokio::task::spawn_local(async move {
                while !is_posted() {
                    tokio::time::sleep(WRITE_RETRY).await;
                }
            });
        }
    }

    /// Prints all that comes from the terminal, also while the job is being stopped.
    pub(super) fn capture(self: &Rc<Self>, terminal: &Rc<Terminal>) {
        self.output.borrow_mut().captured.push(Rc::clone(terminal));
        let (run, terminal) = (Rc::clone(self), Rc::clone(terminal));
        tokio::task::spawn_local(async move {
            let mut buffer = vec![0; CHUNK];
            loop {
                let count = terminal.ours.read(&mut buffer).await;
                if run.output.borrow().captured.is_empty() {
                    break;
                }
                run.print(&buffer[..count]);
                // A flood must not keep the doorbell waiting.
                tokio::task::yield_now().await;
            }
        });
    }

    /// Prints what the job's processes wrote last, and ends the capture.
    pub fn drain(&self) {
        let captured = std::mem::take(&mut self.output.borrow_mut().captured);
        let mut buffer = vec![0; CHUNK];
        for terminal in captured {
            for _ in 0..MAX_BUFFERED_CHUNKS {
                match terminal.ours.read_now(&mut buffer) {
                    0 => break,
                    count => self.print(&buffer[..count]),
                }
            }
        }
    }
}
