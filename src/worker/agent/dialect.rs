//! A protocol of JSON lines as a state machine that does no I/O, and the one loop that does.

use std::cell::RefCell;
use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::sync::Notify;

use super::event::{AgentOrder, AgentPipes, Event};
use crate::sys::json_lines::{self, Line};

pub trait Dialect {
    type Incoming: DeserializeOwned;
    type Outgoing: Serialize;

    fn obey(&mut self, order: AgentOrder);
    fn translate(&mut self, message: Self::Incoming) -> Vec<Event>;
    /// Takes the messages that `obey` or `translate` has queued for sending.
    fn outgoing(&mut self) -> Vec<Self::Outgoing>;

    /// Takes the events that an order has led to by itself.
    fn events(&mut self) -> Vec<Event> {
        Vec::new()
    }
}

/// Lines that start with one of `unwanted` are passed over.
pub async fn converse(
    link: AgentPipes,
    dialect: impl Dialect,
    unwanted: &[&str],
) -> io::Result<()> {
    let AgentPipes { mut stdin, stdout, mut orders, events, .. } = link;
    let dialect = &RefCell::new(dialect);
    let has_read = &Notify::new();
    // Read and write concurrently, since the agent may be writing while we send it a long prompt.
    let echoes = events.clone();
    let write = async move {
        loop {
            let caused = dialect.borrow_mut().events();
            for event in caused {
                echoes.send(event).await.map_err(io::Error::other)?;
            }
            let lines: String = dialect
                .borrow_mut()
                .outgoing()
                .iter()
                .map(|line| format!("{}\n", json!(line)))
                .collect();
            stdin.write_all(lines.as_bytes()).await?;
            tokio::select! {
                () = has_read.notified() => {}
                order = orders.recv() => match order {
                    Some(order) => dialect.borrow_mut().obey(order),
                    None => return io::Result::Ok(()),
                },
            }
        }
    };
    let read = async {
        let mut stdout = BufReader::with_capacity(1 << 16, stdout);
        while let Some(line) = json_lines::next(&mut stdout, unwanted).await? {
            let translated = match line {
                Line::Json(message) => match serde_json::from_value(message) {
                    Ok(message) => dialect.borrow_mut().translate(message),
                    // Note it in the transcript, since the message may have been important.
                    Err(cause) => {
                        vec![Event::Note { text: format!("passed over an event: {cause}") }]
                    }
                },
                stray => Event::from_stray(stray).into_iter().collect(),
            };
            has_read.notify_one();
            for event in translated {
                events.send(event).await.map_err(io::Error::other)?;
            }
        }
        Ok(())
    };
    let (written, read) = tokio::join!(write, read);
    written.and(read)
}
