//! The Agent Client Protocol. A prompt cannot be joined while it runs, so a steer is the next one.

mod updates;

use std::collections::VecDeque;
use std::io;
use std::process::Command;
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    ContentBlock, InitializeRequest, LoadSessionRequest, NewSessionRequest, PromptRequest,
    PromptResponse, RequestPermissionRequest, RequestPermissionResponse, SessionId,
    SessionNotification, SessionUpdate, SetSessionConfigOptionRequest, StopReason, TextContent,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Agent, Client, Error, Lines, UntypedMessage};
use futures_util::stream::{self, FuturesUnordered};
use futures_util::{StreamExt, sink};
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use self::updates::Updates;
use super::event::{Event, Link, Order, Protocol, Stop, text};
use super::faults;
use super::foreign::Foreign;
use crate::error::OrLog;
use crate::job::Failure;
use crate::sys::json_lines::{self, Line};

/// After this much quiet, a pending tool call is taken to be running.
const PENDING_TIMEOUT: Duration = Duration::from_millis(500);

enum Incoming {
    Update(Box<SessionUpdate>),
    Permission(Box<RequestPermissionRequest>, Box<Responder<RequestPermissionResponse>>),
}

struct Talk<'a> {
    agent: &'a Foreign<'a>,
    peer: ConnectionTo<Agent>,
    events: mpsc::Sender<Event>,
    incoming: mpsc::Receiver<Incoming>,
    updates: Updates,
}

struct Conversation {
    id: SessionId,
    is_new: bool,
    can_be_loaded: bool,
    model: Option<String>,
}

pub struct Acp<'a>(pub Foreign<'a>);

impl Protocol for Acp<'_> {
    fn command(&self, _: Option<&str>) -> crate::error::Result<Command> {
        self.0.command()
    }

    async fn talk(&self, link: Link) -> io::Result<()> {
        talk(&self.0, link).await
    }

    fn remembers_prompt(&self) -> bool {
        self.0.remembers_prompt()
    }
}

async fn talk(agent: &Foreign<'_>, link: Link) -> io::Result<()> {
    let Link { stdin, stdout, orders, events, model } = link;
    let outgoing = sink::unfold(stdin, |mut stdin, line: String| async move {
        stdin.write_all((line + "\n").as_bytes()).await.map(|()| stdin)
    });
    let lines = stream::unfold(
        (BufReader::new(stdout), events.clone()),
        |(mut stdout, events)| async move {
            loop {
                match json_lines::next(&mut stdout, &[]).await {
                    Ok(Some(Line::Json(message))) => {
                        return Some((Ok(message.to_string()), (stdout, events)));
                    }
                    Ok(Some(stray)) => {
                        if let Some(event) = Event::from_stray(stray) {
                            _ = events.send(event).await;
                        }
                    }
                    // The process's end is reported with its last words, and not as a protocol error.
                    _ => std::future::pending().await,
                }
            }
        },
    );
    let (updates, incoming) = mpsc::channel(64);
    let requests = updates.clone();
    let client = Client
        .v1()
        .on_receive_notification(
            async move |notification: SessionNotification, _| {
                _ = updates.send(Incoming::Update(notification.update.into())).await;
                Ok(())
            },
            agent_client_protocol::on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                _ = requests.send(Incoming::Permission(request.into(), Box::new(responder))).await;
                Ok(())
            },
            agent_client_protocol::on_receive_request!(),
        );
    let converse = async move |peer| {
        let mut talk = Talk { agent, peer, events, incoming, updates: Updates::default() };
        match talk.open(model).await {
            Ok(session) => talk.serve(session, orders).await,
            Err(error) => talk.emit([Event::Failed { error }]).await,
        }
        Ok(())
    };
    client
        .connect_with(Lines::new(Box::pin(outgoing), Box::pin(lines)), converse)
        .await
        .map_err(io::Error::other)
}

impl Talk<'_> {
    async fn emit(&self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            _ = self.events.send(event).await;
        }
    }

    fn describe(&self, error: &Error) -> Failure {
        let detail =
            error.data.as_ref().and_then(|data| data.as_str().or(data["details"].as_str()));
        let words = [Some(error.message.as_str()), detail]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(": ");
        if error.code == Error::auth_required().code {
            self.agent.not_logged_in(&words)
        } else {
            faults::reported(words)
        }
    }

    async fn receive(&mut self, incoming: Incoming, in_prompt: bool) {
        let events = match incoming {
            Incoming::Update(update) => self.updates.translate(&update, in_prompt),
            Incoming::Permission(request, responder) => {
                let (outcome, note) = self.updates.decide(&request, &self.agent.task.profile);
                responder
                    .respond(RequestPermissionResponse::new(outcome))
                    .or_log("answer a request for permission");
                vec![note]
            }
        };
        self.emit(events).await;
    }

    /// Awaits a response outside any prompt. A loaded session is replayed before it comes.
    async fn response<T>(
        &mut self,
        response: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Failure> {
        let mut response = std::pin::pin!(response);
        loop {
            tokio::select! {
                biased;
                Some(incoming) = self.incoming.recv() => self.receive(incoming, false).await,
                response = &mut response => return response.map_err(|error| self.describe(&error)),
            }
        }
    }

    async fn open(&mut self, model: Option<String>) -> Result<Conversation, Failure> {
        let (peer, cwd) = (self.peer.clone(), self.agent.run.cwd.clone());
        let hello = self
            .response(peer.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task())
            .await?;
        let can_be_loaded = hello.agent_capabilities.load_session;
        let (id, opened, is_new) = match self.agent.conversation().filter(|_| can_be_loaded) {
            Some(id) => {
                let load = peer.send_request(LoadSessionRequest::new(id.clone(), cwd)).block_task();
                (id.into(), json!(self.response(load).await?), false)
            }
            None => {
                let new = self
                    .response(peer.send_request(NewSessionRequest::new(cwd)).block_task())
                    .await?;
                (new.session_id.clone(), json!(new), true)
            }
        };
        self.updates.greetings = strings(&opened["_meta"]);
        self.updates.capability = self.agent.task.profile.capability.unwrap_or_default();

        let option = |category: &str| {
            opened["configOptions"].as_array()?.iter().find(|option| option["category"] == category)
        };
        for (category, value) in
            [("model", &model), ("thought_level", &self.agent.task.profile.thinking)]
        {
            let Some(value) = value else { continue };
            let unknown = || {
                Failure::permanent(format!(
                    "unknown option: this agent cannot be given a {category}"
                ))
            };
            let key = text(&option(category).ok_or_else(unknown)?["id"]).to_owned();
            let set = peer.send_request(SetSessionConfigOptionRequest::new(
                id.clone(),
                key,
                value.as_str(),
            ));
            let refused = |error| Failure::permanent(format!("unknown option {value:?}: {error}"));
            self.response(set.block_task()).await.map_err(refused)?;
        }
        let model =
            model.or(option("model").map(|option| text(&option["currentValue"]).to_owned()));
        Ok(Conversation { id, is_new, can_be_loaded, model })
    }

    async fn serve(
        &mut self,
        mut session: Conversation,
        mut orders: mpsc::UnboundedReceiver<Order>,
    ) {
        let (mut prompt, mut probes) = (FuturesUnordered::new(), FuturesUnordered::new());
        let mut waiting = VecDeque::<(u64, String)>::new();
        loop {
            if prompt.is_empty()
                && let Some((id, mut said)) = waiting.pop_front()
            {
                if std::mem::take(&mut session.is_new) {
                    said = format!(
                        "<instructions>\n{}\n</instructions>\n\n{said}",
                        self.agent.briefing()
                    );
                }
                let content = vec![ContentBlock::Text(TextContent::new(said))];
                prompt.push(
                    self.peer
                        .send_request(PromptRequest::new(session.id.clone(), content))
                        .block_task(),
                );
                session.can_be_loaded.then(|| self.agent.note_prompt(&session.id.to_string()));
                self.emit([Event::Heard { id }, Event::Asking]).await;
            }
            tokio::select! {
                biased;
                order = orders.recv() => match order {
                    Some(Order::Say { id, text }) => {
                        waiting.push_back((id, text));
                        self.emit([Event::Accepted { id }]).await;
                    }
                    // The protocol has no ping, but it answers a method that it does not know.
                    Some(Order::Probe) if !prompt.is_empty() => {
                        let ping = UntypedMessage { method: "_pi-bg/ping".into(), params: json!({}) };
                        probes.push(self.peer.send_request(ping).block_task());
                    }
                    Some(_) => self.emit([Event::Alive { model: session.model.take(), context_window: None }]).await,
                    None => return,
                },
                Some(incoming) = self.incoming.recv() => self.receive(incoming, !prompt.is_empty()).await,
                Some(response) = prompt.next() => {
                    let stop = self.stop(response);
                    let is_over = waiting.is_empty() || matches!(stop, Stop::Error(_));
                    let end = self.updates.end(stop);
                    self.emit([end].into_iter().chain(is_over.then_some(Event::Settled))).await;
                    waiting.retain(|_| !is_over);
                }
                Some(_) = probes.next() => self.emit([Event::Alive { model: None, context_window: None }]).await,
                () = tokio::time::sleep(PENDING_TIMEOUT), if self.updates.has_pending() => {
                    let events = self.updates.announce_pending();
                    self.emit(events).await;
                }
            }
        }
    }

    fn stop(&self, response: Result<PromptResponse, Error>) -> Stop {
        match response.map(|response| response.stop_reason) {
            Ok(StopReason::EndTurn) => Stop::End,
            Ok(StopReason::MaxTokens) => {
                Stop::Cut("the answer was cut at the model's output limit".into())
            }
            Ok(StopReason::MaxTurnRequests) => {
                Stop::Cut("the agent stopped at its own limit on turns".into())
            }
            Ok(StopReason::Refusal) => {
                Stop::Error(Failure::permanent("the model refused the task"))
            }
            Ok(other) => Stop::Error(Failure::transient(format!(
                "the agent's turn ended as {}",
                json!(other)
            ))),
            Err(error) => Stop::Error(self.describe(&error)),
        }
    }
}

fn strings(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) if text.contains('\n') => vec![text.clone()],
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
