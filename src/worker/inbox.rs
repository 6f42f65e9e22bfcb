//! A job's steers, from their arrival until its worker has heard them.

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};

use crate::control::doorbell::{Answer, too_late};
use crate::error::{Context, Error, Result};
use crate::job::Name;
use crate::store::Store;
use crate::sys::{self, files};

const MAX_STEERS: usize = 100;

pub type SteerId = u64;

pub struct Inbox {
    /// The file in which steers are logged. Text typed into a terminal is not logged, since it may
    /// be a password.
    pub file: Option<PathBuf>,
    steers: RefCell<Vec<Steer>>,
    last_id: Cell<SteerId>,
    state: Cell<State>,
    arrived: Notify,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Holding,
    Open,
    Closed,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Plain,
    /// A peer's message, which is no answer to a question for the parent.
    FromPeer,
    /// The agent is interrupted for it.
    Urgent,
}

struct Steer {
    id: SteerId,
    text: String,
    manner: Manner,
    /// Whether the present worker has been given it.
    taken: bool,
    receipt: Option<oneshot::Sender<Answer>>,
}

impl Steer {
    fn answer(&mut self, answer: Answer) {
        if let Some(receipt) = self.receipt.take() {
            _ = receipt.send(answer);
        }
    }
}

/// Every steer that a job has accepted, by its log of them.
pub fn accepted(store: &Store, job: &Name) -> Vec<String> {
    let lines = fs::read_to_string(store.inbox_path(job)).unwrap_or_default();
    let text = |line| Some(serde_json::from_str::<Value>(line).ok()?["text"].as_str()?.to_owned());
    lines.lines().filter_map(text).collect()
}

impl Inbox {
    pub fn new(file: Option<PathBuf>) -> Self {
        Self {
            file,
            steers: RefCell::default(),
            last_id: Cell::default(),
            state: Cell::new(State::Holding),
            arrived: Notify::new(),
        }
    }

    /// The receipt says what has become of the steer, as soon as that is known.
    pub fn post(&self, text: String, manner: Manner) -> oneshot::Receiver<Answer> {
        let (sender, receipt) = oneshot::channel();
        let id = self.last_id.get() + 1;
        self.last_id.set(id);
        let mut steer = Steer { id, text, manner, taken: false, receipt: Some(sender) };
        match self.admit(&steer.text) {
            Ok(()) => {
                if self.state.get() == State::Holding {
                    steer.answer(Answer::Held);
                }
                self.steers.borrow_mut().push(steer);
                self.arrived.notify_one();
            }
            Err(error) => steer.answer(Answer::Steered(Err(error))),
        }
        receipt
    }

    fn admit(&self, text: &str) -> Result<()> {
        if self.state.get() == State::Closed {
            return Err(too_late());
        }
        if self.steers.borrow().len() >= MAX_STEERS {
            return Err(Error::refused(format!("the job has {MAX_STEERS} unread steers"))
                .hint("wait until it has caught up"));
        }
        let line = format!("{}\n", json!({"at": sys::now(), "text": text}));
        if let Some(file) = &self.file {
            files::append(file, line.as_bytes()).cannot("write to the inbox")?;
        }
        Ok(())
    }

    /// From now on, a sender waits until the worker has accepted its steer.
    pub fn open(&self) {
        self.state.set(State::Open);
    }

    /// Call when the worker is gone. The next worker gets the steers that this one has not read.
    pub fn hold(&self) {
        self.state.set(State::Holding);
        for steer in self.steers.borrow_mut().iter_mut() {
            steer.taken = false;
            steer.answer(Answer::Held);
        }
    }

    /// The same for a worker that is replaced at once, so senders wait for the next to accept.
    pub fn take_back(&self) {
        self.steers.borrow_mut().iter_mut().for_each(|steer| steer.taken = false);
    }

    /// Returns the steers that were never heard.
    pub fn close(&self) -> Vec<String> {
        self.state.set(State::Closed);
        let mut steers = self.steers.take();
        steers.iter_mut().for_each(|steer| steer.answer(Answer::Steered(Err(too_late()))));
        steers.into_iter().map(|steer| steer.text).collect()
    }

    pub fn take(&self) -> Option<(SteerId, String)> {
        let mut steers = self.steers.borrow_mut();
        let steer = steers.iter_mut().find(|steer| !steer.taken)?;
        steer.taken = true;
        Some((steer.id, steer.text.clone()))
    }

    pub async fn next(&self) -> (SteerId, String) {
        loop {
            match self.take() {
                Some(steer) => return steer,
                None => self.arrived.notified().await,
            }
        }
    }

    pub fn manner(&self, id: SteerId) -> Option<Manner> {
        self.steers.borrow().iter().find(|steer| steer.id == id).map(|steer| steer.manner)
    }

    pub fn is_urgent(&self, id: SteerId) -> bool {
        self.manner(id) == Some(Manner::Urgent)
    }

    /// The worker has the steer, and will hear it.
    pub fn accept(&self, id: SteerId) {
        let mut steers = self.steers.borrow_mut();
        steers.iter_mut().filter(|l| l.id == id).for_each(|l| l.answer(Answer::Steered(Ok(()))));
    }

    /// The worker has heard the steer, or has refused it.
    pub fn settle(&self, id: SteerId, result: Result<()>) {
        if let Some(mut steer) = self.steers.borrow_mut().extract_if(.., |l| l.id == id).next() {
            steer.answer(Answer::Steered(result));
        }
    }
}
