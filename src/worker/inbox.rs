//! A job's steers, from their arrival until its worker has heard them.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;

use serde_json::json;
use tokio::sync::{Notify, oneshot};

use crate::control::doorbell::Answer;
use crate::error::{Context, Error, Result};
use crate::sys::{self, files};

const MOST_LETTERS: usize = 100;

pub type LetterId = u64;

pub struct Inbox {
    /// Where steers are written down. What is typed into a terminal may be a password, and is not.
    pub file: Option<PathBuf>,
    letters: RefCell<Vec<Letter>>,
    last_id: Cell<LetterId>,
    state: Cell<State>,
    arrived: Notify,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Holding,
    Open,
    Closed,
}

struct Letter {
    id: LetterId,
    text: String,
    from_peer: bool,
    /// Whether the present worker has been given it.
    taken: bool,
    receipt: Option<oneshot::Sender<Answer>>,
}

impl Letter {
    fn answer(&mut self, answer: Answer) {
        self.receipt.take().map(|receipt| receipt.send(answer));
    }
}

impl Inbox {
    pub fn new(file: Option<PathBuf>) -> Self {
        let (letters, last_id, arrived) = Default::default();
        Self { file, letters, last_id, state: Cell::new(State::Holding), arrived }
    }

    /// The receipt says what has become of the steer, as soon as that is known.
    pub fn post(&self, text: String, from_peer: bool) -> oneshot::Receiver<Answer> {
        let (sender, receipt) = oneshot::channel();
        let id = self.last_id.get() + 1;
        self.last_id.set(id);
        let mut letter = Letter { id, text, from_peer, taken: false, receipt: Some(sender) };
        match self.admit(&letter.text) {
            Ok(()) => {
                if self.state.get() == State::Holding {
                    letter.answer(Answer::Held);
                }
                self.letters.borrow_mut().push(letter);
                self.arrived.notify_one();
            }
            Err(error) => letter.answer(Answer::Steered(Err(error))),
        }
        receipt
    }

    fn admit(&self, text: &str) -> Result<()> {
        if self.state.get() == State::Closed {
            return Err(too_late());
        }
        if self.letters.borrow().len() >= MOST_LETTERS {
            return Err(Error::refused(format!("the job has {MOST_LETTERS} unread steers"))
                .hint("wait until it has caught up"));
        }
        let line = format!("{}\n", json!({"at": sys::now(), "text": text}));
        self.file
            .iter()
            .try_for_each(|file| files::append(file, line.as_bytes()))
            .cannot("write to the inbox")
    }

    /// From now on, a sender waits until the worker has accepted its steer.
    pub fn open(&self) {
        self.state.set(State::Open);
    }

    /// The worker is gone, and the next one gets what it has not heard.
    pub fn hold(&self) {
        self.state.set(State::Holding);
        for letter in self.letters.borrow_mut().iter_mut() {
            letter.taken = false;
            letter.answer(Answer::Held);
        }
    }

    /// Returns the steers that were never heard.
    pub fn close(&self) -> Vec<String> {
        self.state.set(State::Closed);
        let mut letters = self.letters.take();
        letters.iter_mut().for_each(|letter| letter.answer(Answer::Steered(Err(too_late()))));
        letters.into_iter().map(|letter| letter.text).collect()
    }

    pub fn take(&self) -> Option<(LetterId, String)> {
        let mut letters = self.letters.borrow_mut();
        let letter = letters.iter_mut().find(|letter| !letter.taken)?;
        letter.taken = true;
        Some((letter.id, letter.text.clone()))
    }

    pub async fn next(&self) -> (LetterId, String) {
        loop {
            match self.take() {
                Some(letter) => return letter,
                None => self.arrived.notified().await,
            }
        }
    }

    pub fn is_from_peer(&self, id: LetterId) -> bool {
        self.letters.borrow().iter().any(|letter| letter.id == id && letter.from_peer)
    }

    /// The worker has the steer, and will hear it.
    pub fn accept(&self, id: LetterId) {
        let mut letters = self.letters.borrow_mut();
        letters.iter_mut().filter(|l| l.id == id).for_each(|l| l.answer(Answer::Steered(Ok(()))));
    }

    /// The worker has heard the steer, or has refused it.
    pub fn settle(&self, id: LetterId, result: Result<()>) {
        if let Some(mut letter) = self.letters.borrow_mut().extract_if(.., |l| l.id == id).next() {
            letter.answer(Answer::Steered(result));
        }
    }
}

fn too_late() -> Error {
    Error::failed("not delivered: the job ended first")
}
