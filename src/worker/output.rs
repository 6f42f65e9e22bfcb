//! Where a job's output goes: to the log and the pane.

use std::cell::RefCell;
use std::rc::Rc;

use tokio::sync::watch;

use crate::store::log::LogWriter;
use crate::sys::pane::Pane;
use crate::sys::terminal::Terminal;

const CHUNK: usize = 64 * 1024;

/// More than a pipe or a terminal holds. Only a process that could not be stopped writes on.
const MAX_BUFFERED_CHUNKS: usize = 64;

const MAX_UNLOGGED_BYTES: usize = 1 << 20;

pub struct Output {
    pub log: Rc<LogWriter>,
    pane: Rc<Pane>,
    changes: watch::Sender<()>,
    /// What the log could not take, as on a full disk, for `notify_on` to look at all the same.
    pub unlogged: RefCell<Vec<u8>>,
    captured: RefCell<Vec<Rc<Terminal>>>,
}

impl Output {
    pub fn new(log: Rc<LogWriter>, pane: Rc<Pane>, changes: watch::Sender<()>) -> Rc<Self> {
        Rc::new(Self {
            log,
            pane,
            changes,
            unlogged: RefCell::default(),
            captured: RefCell::default(),
        })
    }

    /// A log that cannot be written is noted in the record; the job goes on.
    pub fn print(&self, bytes: &[u8]) {
        if !self.log.write(bytes) && self.unlogged.borrow().len() < MAX_UNLOGGED_BYTES {
            self.unlogged.borrow_mut().extend(bytes);
        }
        self.changes.send_replace(());
        self.pane.show(bytes);
    }

    /// Like `print`, for what may be a flood of output. It pauses while the log is being cut.
    pub async fn pour(&self, bytes: &[u8]) {
        self.print(bytes);
        self.log.settled().await;
    }

    /// Prints all that comes from the terminal, also while the job is being stopped.
    pub fn capture(self: &Rc<Self>, terminal: &Rc<Terminal>) {
        self.captured.borrow_mut().push(Rc::clone(terminal));
        let output = Rc::clone(self);
        let terminal = Rc::clone(terminal);
        tokio::task::spawn_local(async move {
            let mut buffer = vec![0; CHUNK];
            loop {
                let count = terminal.ours.read(&mut buffer).await;
                if !output.captured.borrow().iter().any(|open| Rc::ptr_eq(open, &terminal)) {
                    break;
                }
                output.pour(&buffer[..count]).await;
                // A flood must not keep the doorbell waiting.
                tokio::task::yield_now().await;
            }
        });
    }

    /// Prints what the job's processes wrote last, and ends the capture.
    pub fn drain(&self) {
        let mut buffer = vec![0; CHUNK];
        for terminal in self.captured.take() {
            for _ in 0..MAX_BUFFERED_CHUNKS {
                match terminal.ours.read_now(&mut buffer) {
                    0 => break,
                    count => self.print(&buffer[..count]),
                }
            }
        }
    }
}
