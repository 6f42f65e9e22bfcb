//! The tools with which a worker talks to its parent and its peers.

use std::cell::{Cell, RefCell};

use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{Mutex, oneshot};

use crate::control::doorbell::{self, Request};
use crate::error::OrLog;
use crate::job::attention::{Attention, Reason};
use crate::job::{Condition, Notice, NoticeKind, Record, name};
use crate::sys;
use crate::text::{clean, duration, one_line, quote};
use crate::worker::Run;

/// The model cannot call this. We call it when one of the person's rules requires approval for a
/// tool call.
pub const ASK_PERMISSION: &str = "ask_permission";

const ASK: &str = "ask_parent";

const MAX_BYTES: usize = 16_000;
const MAX_MESSAGES: u32 = 100;

/// Each is a name, a description, and the arguments, which are all required text.
const TOOLS: [(&str, &str, &[&str]); 4] = [
    (
        "message_parent",
        "Tell your parent something that cannot wait for your answer. You go on at once.",
        &["message"],
    ),
    (
        ASK,
        "Ask your parent, and wait for the reply. Only when you are blocked or a wrong guess is costly.",
        &["question"],
    ),
    ("list_peers", "List your parent's other live workers.", &[]),
    ("message_peer", "Send a message to one of your parent's other workers.", &["name", "message"]),
];

const GIVE_UP: (&str, &str, &[&str]) = (
    "give_up",
    "End the loop because the task cannot be done or a check is wrong. Your work is kept.",
    &["reason"],
);

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct WorkerTool {
    pub name: &'static str,
    description: &'static str,
    #[cfg_attr(test, ts(type = "object"))]
    parameters: Value,
}

/// The tools that this job gets. If its parent has no model to receive messages, it can at most ask
/// the person.
pub fn tools(run: &Run) -> Vec<WorkerTool> {
    let define = |&(name, description, arguments): &(&'static str, &'static str, &[&str])| {
        let properties: Value =
            arguments.iter().map(|&argument| (argument, json!({"type": "string"}))).collect();
        let parameters = json!({"type": "object", "properties": properties, "required": arguments});
        WorkerTool { name, description, parameters }
    };
    let is_offered = |tool: &&(&str, _, _)| has_parent(run) || tool.0 == ASK && can_ask(run);
    let mut tools: Vec<_> = TOOLS.iter().filter(is_offered).map(define).collect();
    if run.plan.kind.agent().is_some_and(|agent| agent.task.may_give_up) {
        tools.push(define(&GIVE_UP));
    }
    tools
}

pub fn can_ask(run: &Run) -> bool {
    has_parent(run) || run.settings.on_attention.is_some() && run.record().delivery.is_none()
}

fn has_parent(run: &Run) -> bool {
    let record = run.record();
    record.parent.is_some() && record.delivery.is_none()
}

fn is_yes(answer: &str) -> bool {
    let first = answer.split(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty());
    ["yes", "y", "ok", "allow", "approve", "approved"]
        .contains(&first.unwrap_or_default().to_lowercase().as_str())
}

#[derive(Default)]
pub struct Messages {
    sent: Cell<u32>,
    /// Where the answer to the open question goes.
    question: RefCell<Option<oneshot::Sender<String>>>,
    /// Held while permission is asked. Calls in parallel take turns.
    permission: Mutex<()>,
}

/// Withdraws the question when dropped, however the wait for an answer has ended.
struct OpenQuestion<'a>(&'a Run);

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        self.0.note(|progress| progress.attention = None);
        if let Some(parent) = &self.0.record().parent {
            self.0.store.withdraw_questions(parent, &self.0.name).or_log("withdraw a question");
        }
    }
}

impl Messages {
    pub fn is_asking(&self) -> bool {
        self.question.borrow().as_ref().is_some_and(|question| !question.is_closed())
    }

    /// Gives the text back if the model should hear it as a steer: if no question is open, or if it
    /// declines a tool call and says more than that.
    pub fn answer(&self, text: String) -> Result<(), String> {
        let Some(question) = self.question.take() else { return Err(text) };
        question.send(text.clone())?;
        let is_permission = self.permission.try_lock().is_err();
        let says_more = !is_yes(&text) && text.split_whitespace().count() > 1;
        if is_permission && says_more { Err(text) } else { Ok(()) }
    }

    pub async fn call(&self, run: &Run, tool: &str, args: Value) -> Result<String, String> {
        let text = |key: &str| match args[key].as_str().map(str::trim) {
            Some(text) if text.len() > MAX_BYTES => {
                Err("That is over the limit of 16 KB. Name a file instead.".into())
            }
            Some(text) if !text.is_empty() => Ok(clean(text)),
            _ => Err(format!("`{key}` is empty.")),
        };
        match tool {
            "message_parent" => {
                let words =
                    format!("{} says, and goes on:\n{}", run.name, quote(&text("message")?));
                self.post(run, NoticeKind::Message, words).map(|()| "Sent.".into())
            }
            ASK => Ok(self.ask(run, &text("question")?).await?.unwrap_or_else(|| {
                let timeout = duration::show(run.settings.ask_timeout);
                format!(
                    "No answer came within {timeout}. Decide for yourself, and say what you assumed."
                )
            })),
            "give_up" => {
                let reason = text("reason")?;
                run.note(|progress| progress.gave_up = Some(reason));
                Ok("The loop will end with that reason. Change nothing more, and answer now.".into())
            }
            ASK_PERMISSION => self.ask_permission(run, &text("question")?).await,
            "list_peers" => {
                let line = |peer: &Record| {
                    format!("{}  {}  {}", peer.name, peer.state(), one_line(peer.plan.work(), 100))
                };
                Ok(peers(run)
                    .iter()
                    .map(line)
                    .reduce(|a, b| format!("{a}\n{b}"))
                    .unwrap_or("No peers.".into()))
            }
            "message_peer" => self.tell_peer(run, &text("name")?, &text("message")?).await,
            _ => Err(format!("There is no tool named {tool}.")),
        }
    }

    fn count(&self) -> Result<u32, String> {
        self.sent.set(self.sent.get() + 1);
        Some(self.sent.get())
            .filter(|&sent| sent <= MAX_MESSAGES)
            .ok_or("You have sent all the messages that you may.".into())
    }

    fn post(&self, run: &Run, kind: NoticeKind, text: String) -> Result<(), String> {
        let record = run.record();
        let mut notice = Notice::new(&record, kind, text, sys::now());
        notice.id = notice.id.numbered(self.count()?);
        let Some(parent) = &record.parent else { return Ok(()) };
        run.store.post(parent, &notice).map_err(|error| error.to_string())
    }

    /// Anything but a yes is an error, which says why the call is declined.
    async fn ask_permission(&self, run: &Run, question: &str) -> Result<String, String> {
        if !can_ask(run) {
            return Err("nobody is there to ask".into());
        }
        let _turn = self.permission.lock().await;
        match self.ask(run, question).await? {
            Some(answer) if is_yes(&answer) => Ok(answer),
            Some(_) => Err("its parent did not say yes".into()),
            None => Err("its parent did not answer".into()),
        }
    }

    /// `None` if no answer comes in time.
    async fn ask(&self, run: &Run, question: &str) -> Result<Option<String>, String> {
        if self.is_asking() {
            return Err("Ask one question at a time.".into());
        }
        let name = &run.name;
        let timeout = duration::show(run.settings.ask_timeout);
        let (sender, answer) = oneshot::channel();
        self.question.replace(Some(sender));
        run.note(|progress| {
            progress.condition = Some(Condition::Asking);
            let text = clean(question);
            progress.attention = Some(Attention { reason: Reason::Question, at: sys::now(), text });
        });
        run.save();
        let words = format!(
            "{name} asks, and waits up to {timeout} for your answer by bg_steer:\n{}",
            quote(question)
        );
        let _open = OpenQuestion(run);
        self.post(run, NoticeKind::Question, words)?;
        let answer = tokio::time::timeout(run.settings.ask_timeout, answer).await;
        Ok(answer.ok().and_then(Result::ok))
    }

    async fn tell_peer(&self, run: &Run, wanted: &str, message: &str) -> Result<String, String> {
        let mut peers = peers(run);
        peers.retain(|peer| peer.name.as_str() == wanted || peer.plan.slug == name::slug(wanted));
        let [peer] = &peers[..] else {
            return Err(format!(
                "{wanted:?} does not name exactly one of your peers, and you are none of them. See list_peers."
            ));
        };
        self.count()?;
        let text = format!(
            "[pi-bg] A message from your peer {}, not from the user:\n{}",
            run.name,
            quote(message)
        );
        match doorbell::ask(&run.store, &peer.name, &Request::Steer { text, from_peer: true }).await
        {
            Some(answer) if answer.is_taken() => Ok(format!("Sent to {}.", peer.name)),
            _ => Err(format!("Not delivered: {} has ended, or has too much to read.", peer.name)),
        }
    }
}

fn peers(run: &Run) -> Vec<Record> {
    let parent = run.record().parent.clone();
    let mut names = run.store.live_where(|entry| entry.parent == parent).unwrap_or_default();
    names.sort();
    let records = names
        .iter()
        .filter(|name| **name != run.name)
        .filter_map(|name| run.store.read(name).ok()?);
    records
        .filter(|peer| {
            peer.is_live() && peer.plan.kind.agent().is_some() && peer.delivery.is_none()
        })
        .collect()
}
