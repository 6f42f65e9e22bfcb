//! What pi says to a tool's call while that runs, and the questions that the call asks of it.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::{Mutex, watch};

use super::wire::ToolOrder;
use crate::control::gate::{Allowed, Gate, Question};
use crate::error::{Error, Result};

/// pi's `bash` tool, with every extension's handlers for it.
struct PiGate {
    send: fn(String),
    answers: Mutex<UnboundedReceiver<Result<Allowed>>>,
}

impl Gate for PiGate {
    fn ask<'a>(&'a self, question: Question<'a>) -> LocalBoxFuture<'a, Result<Allowed>> {
        Box::pin(async move {
            let mut answers = self.answers.lock().await;
            (self.send)(question.text());
            answers.recv().await.ok_or(Error::failed("pi has gone"))?
        })
    }
}

/// `send` puts a question to pi.
pub fn follow(
    mut orders: UnboundedReceiver<ToolOrder>,
    freed: watch::Sender<bool>,
    send: fn(String),
) -> Rc<dyn Gate> {
    let (sender, answers) = unbounded_channel();
    tokio::task::spawn_local(async move {
        while let Some(order) = orders.recv().await {
            match order {
                ToolOrder::Free => _ = freed.send_replace(true),
                ToolOrder::Allowed(allowed) => _ = sender.send(Ok(allowed)),
                ToolOrder::Refused(reason) => _ = sender.send(Err(Error::refused(reason))),
            }
        }
    });
    Rc::new(PiGate { send, answers: Mutex::new(answers) })
}
