//! `/btw`: a question on the side, which a read-only fork of the conversation answers for the
//! person. The host keeps the questions and replies in its session, out of its model's sight.

use std::io::Write;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

use crate::control::Caller;
use crate::control::launch::launch;
use crate::control::plan::{Options, task};
use crate::error::{Error, OrLog, Result};
use crate::job::agent::{Fork, PI};
use crate::job::{Capability, Name, Profile, Role, Status, report};
use crate::sys::pi::parent;
use crate::sys::{self, files};
use crate::text::{clean, count, one_line, quote};

const BRIEF: &str = "\
Your task is a question that the person asks on the side, while the conversation goes on without \
you. The person reads your answer. Give it at once and briefly, the main point first, from the \
conversation; read files only if that does not have it.";

const STILL_RUNNING: &str = "This call had not returned yet when the side question was asked.";

#[derive(Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "BtwRequest"))]
pub enum Request {
    /// What the person typed after `/btw`. `conversation` is the session's header and present
    /// branch: its file may not exist, or may end on another branch.
    Command {
        typed: String,
        saved: Vec<Exchange>,
        #[cfg_attr(test, ts(type = "unknown[]"))]
        conversation: Vec<Value>,
    },
    /// For a job whose notice has come.
    Collect { job: Name, saved: Vec<Exchange> },
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "BtwReply"))]
pub enum Reply {
    /// For the host to add to its session.
    Save(Exchange),
    /// Newest first.
    Show(Vec<Exchange>),
    /// A message for the model.
    Add { content: String, headline: String },
}

/// It is saved once when the question is asked, and again with the reply.
#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Exchange {
    number: usize,
    job: Name,
    question: String,
    reply: Option<String>,
    /// Why the reply is missing or incomplete.
    fault: Option<String>,
}

pub async fn run(caller: &Caller, request: Request) -> Result<Reply> {
    match request {
        Request::Collect { job, saved } => collect(caller, job, &saved).map(Reply::Save),
        Request::Command { typed, saved, conversation } => {
            match typed.split_whitespace().collect::<Vec<_>>()[..] {
                [] => Ok(Reply::Show(latest(saved))),
                ["add"] => add(&latest(saved), None),
                ["add", word] if word.parse::<usize>().is_ok() => {
                    add(&latest(saved), word.parse().ok())
                }
                _ => {
                    let job = ask(caller, typed.trim(), conversation).await?;
                    Ok(Reply::Save(Exchange::new(job, &typed, &saved)))
                }
            }
        }
    }
}

impl Exchange {
    fn new(job: Name, question: &str, saved: &[Self]) -> Self {
        let own = saved.iter().find(|earlier| earlier.job == job).map(|earlier| earlier.number);
        let next = saved.iter().map(|earlier| earlier.number).max().unwrap_or(0) + 1;
        let question = clean(question.trim());
        Self { number: own.unwrap_or(next), job, question, reply: None, fault: None }
    }
}

/// Each exchange as it was last saved, newest first.
fn latest(mut saved: Vec<Exchange>) -> Vec<Exchange> {
    saved.sort_by_key(|exchange| exchange.number);
    saved.reverse();
    saved.dedup_by(|a, b| a.job == b.job);
    saved
}

async fn ask(caller: &Caller, question: &str, mut conversation: Vec<Value>) -> Result<Name> {
    close_open_calls(&mut conversation);
    let text: String = conversation.iter().map(|entry| format!("{entry}\n")).collect();
    let snapshot = files::locked_draft(&caller.store.session_path("btw"))
        .and_then(|mut file| file.write_all(text.as_bytes()).map(|()| file))
        .map_err(caller.store.cannot("copy the conversation"))?;
    let request = task::Request {
        launch: Options { name: Some("btw".into()), worktree: Some(false), ..Options::default() },
        prompt: question.into(),
        profile: Profile {
            // Use the parent's model whatever the settings say, since only that model has the
            // history cached.
            backend: Some(PI.into()),
            model: parent::model(),
            thinking: parent::thinking(),
            capability: Some(Capability::ReadOnly),
            system_prompt: Some(BRIEF.into()),
            ..Profile::default()
        },
        fork: Some(Fork { session: snapshot.path().into(), turns: None }),
        ..task::Request::default()
    };
    let mut draft = task::plan(caller, request).await?;
    draft.plan.role = Role::SideQuestion;
    Ok(launch(caller, draft).await?.record.name)
}

/// pi would tell the worker that a call with no result yet has failed.
fn close_open_calls(conversation: &mut Vec<Value>) {
    let is_said = |entry: &Value| match entry["type"].as_str() {
        Some("message") => entry["message"]["role"] != "toolResult",
        kind => kind == Some("custom_message"),
    };
    let last = conversation.iter().rposition(is_said);
    let Some(at) = last.filter(|&at| conversation[at]["message"]["stopReason"] == "toolUse") else {
        return;
    };
    let calling = conversation[at].clone();
    let parts = calling["message"]["content"].as_array().into_iter().flatten();
    for (index, call) in parts.filter(|part| part["type"] == "toolCall").enumerate() {
        if conversation[at..].iter().all(|entry| entry["message"]["toolCallId"] != call["id"]) {
            let message = json!({
                "role": "toolResult", "toolCallId": call["id"], "toolName": call["name"],
                "content": [{"type": "text", "text": STILL_RUNNING}],
                "isError": false, "timestamp": sys::now(),
            });
            conversation.push(json!({
                "type": "message", "id": format!("open-{index}"), "timestamp": calling["timestamp"],
                "parentId": conversation[conversation.len() - 1]["id"], "message": message,
            }));
        }
    }
}

fn collect(caller: &Caller, job: Name, saved: &[Exchange]) -> Result<Exchange> {
    let record = caller.store.require(&job)?;
    // Workers' sessions never expire, and this one is a copy of a whole conversation, perhaps of
    // one that the person chose not to save.
    if record.plan.role == Role::SideQuestion
        && let Some(session) = &record.workspace.session
    {
        std::fs::remove_file(&session.file).or_log("remove a side question's session");
    }
    let reply = record.progress.result.as_deref().map(|text| clean(text.trim()));
    let headline = || report::headline(&record, sys::now()).replacen(job.as_str(), "Its worker", 1);
    Ok(Exchange {
        reply: reply.filter(|reply| !reply.is_empty()),
        fault: (record.status != Status::Done).then(headline),
        ..Exchange::new(job, record.plan.work(), saved)
    })
}

fn add(exchanges: &[Exchange], number: Option<usize>) -> Result<Reply> {
    let chosen = exchanges.iter().find(|exchange| number.is_none_or(|n| n == exchange.number));
    let Some(Exchange { number, question, reply, fault, .. }) = chosen else {
        let asked = count(exchanges.len(), "side question");
        return Err(Error::refused(format!("there is no such reply: this session has {asked}"))
            .hint("/btw shows them, and /btw QUESTION asks one"));
    };
    let Some(reply) = reply else {
        let (yet, hint) =
            if fault.is_some() { ("", "ask it again") } else { (" yet", "wait for it") };
        return Err(Error::refused(format!("side question {number} has no reply{yet}"))
            .hint(format!("{hint}, or name another, as in /btw add 1")));
    };
    let fault = fault.as_ref().map(|fault| format!("\n{fault}")).unwrap_or_default();
    Ok(Reply::Add {
        content: format!(
            "[pi-bg] The user asked a read-only worker a question on the side, and passes its \
             reply on to you.\n\nQuestion: {question}\n{}{fault}",
            quote(reply)
        ),
        headline: format!("Gave the model reply {number}: {}", one_line(question, 200)),
    })
}
