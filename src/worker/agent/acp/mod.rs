//! The Agent Client Protocol: JSON-RPC, with a session that takes one prompt at a time. A steer joins
//! the running prompt where the agent offers that, and is otherwise the next one.

mod calls;
mod updates;
mod wire;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::process::Command;

use serde_json::{Value, json};

use self::updates::Updates;
use self::wire::{Incoming, Opened, Prompted, RpcError};
use super::dialect::{Dialect, converse};
use super::event::{AgentOrder, AgentPipes, Event, Protocol, Stop};
use super::foreign::Foreign;
use super::{approval, faults};
use crate::error::Result;
use crate::job::Failure;
use crate::job::agent::vendors::SetUp;

pub struct Acp<'a>(pub Foreign<'a>);

impl Protocol for Acp<'_> {
    fn command(&self, model: Option<&str>) -> Result<Command> {
        self.0.command(model)
    }

    async fn talk(&self, mut link: AgentPipes) -> io::Result<()> {
        let agent = &self.0;
        let model = link.model.take();
        let mut client = Client {
            agent,
            set_up: agent.set_up(model.as_deref()),
            updates: Updates::new(&agent.task.profile, &agent.permissions.rules, &agent.run.cwd),
            model,
            talk: Talk::default(),
        };
        client.updates.fence = agent.run.bounds.borrow().fence.clone();
        let capabilities = json!({"session": {"notices": {}}});
        client.ask(
            Asked::Hello,
            "initialize",
            json!({"protocolVersion": 1, "clientCapabilities": capabilities}),
        );
        converse(link, client, &[]).await
    }

    fn remembers_prompt(&self) -> bool {
        self.0.remembers_prompt()
    }
}

/// What one of our requests was for.
enum Asked {
    Hello,
    Login,
    Session,
    Option(String),
    Prompt,
    Steer(u64, String),
    Probe,
}

struct Client<'a> {
    agent: &'a Foreign<'a>,
    set_up: SetUp,
    model: Option<String>,
    updates: Updates<'a>,
    talk: Talk,
}

#[derive(Default)]
struct Talk {
    outbox: Vec<Value>,
    /// The events that an order has caused, kept until the next message is translated.
    events: Vec<Event>,
    asked: HashMap<u64, Asked>,
    last_request: u64,
    session: Option<String>,
    is_new: bool,
    can_load: bool,
    can_steer: bool,
    /// The session's options that are yet to be set, by id.
    options: VecDeque<(String, String)>,
    is_ready: bool,
    is_busy: bool,
    /// Whether we have cancelled the prompt, to make way for a waiting message.
    is_interrupted: bool,
    /// A prompt counts only once the model has taken it up, since some agents drop one that fails.
    is_unnoted: bool,
    /// Messages that wait for the prompt to end.
    waiting: VecDeque<(u64, String)>,
}

impl Dialect for Client<'_> {
    type Incoming = Incoming;
    type Outgoing = Value;

    fn obey(&mut self, order: AgentOrder) {
        match order {
            AgentOrder::Say { id, text } if self.talk.is_busy && self.talk.can_steer => {
                let mut params = self.prompt(&text);
                params["_meta"] = json!({"steering": {"idleBehavior": "promptRequired"}});
                self.ask(Asked::Steer(id, text), "_session/steering", params);
            }
            AgentOrder::Say { id, text } => self.queue(id, text),
            AgentOrder::Interrupt if !self.talk.waiting.is_empty() => {
                self.talk.is_interrupted = true;
                let params = json!({"sessionId": self.talk.session});
                self.talk
                    .outbox
                    .push(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": params}));
            }
            // The protocol has no ping, but it answers a method that it does not know.
            AgentOrder::Probe if self.talk.is_ready => {
                self.talk.events.extend(self.updates.announce_pending());
                self.ask(Asked::Probe, "_pi-bg/ping", json!({}));
            }
            AgentOrder::Reply { call, result } => {
                let (response, note) = approval::settle(call, result);
                self.talk.outbox.push(response);
                self.talk.events.push(note);
            }
            _ => {}
        }
    }

    fn translate(&mut self, incoming: Incoming) -> Vec<Event> {
        let events = match incoming {
            Incoming::Permission { id, params } => {
                let (response, events) = self.updates.decide(&id, params);
                self.talk.outbox.extend(response);
                events
            }
            Incoming::Request { id, method } => {
                let error = json!({"code": wire::NO_SUCH_METHOD, "message": format!("this client has no {method}")});
                self.talk.outbox.push(json!({"jsonrpc": "2.0", "id": id, "error": error}));
                Vec::new()
            }
            Incoming::Error { id, error } => self.response(id, Err(error)),
            Incoming::Result { id, result } => self.response(id, Ok(result)),
            // Ignore updates outside a prompt, such as those that replay a loaded session.
            Incoming::Update { params } if self.talk.is_busy => {
                let before = self.updates.cost;
                let events = self.updates.translate(params.update);
                if events.iter().any(is_models)
                    && std::mem::take(&mut self.talk.is_unnoted)
                    && let Some(session) = &self.talk.session
                {
                    self.agent.note_prompt(session);
                }
                if self.updates.cost != before
                    && self.talk.can_load
                    && let Some(session) = &self.talk.session
                {
                    self.agent.note_cost(session, self.updates.cost);
                }
                events
            }
            Incoming::Hook { params } => {
                if params.message.wants_call_asked() {
                    self.updates.ask_for_open_calls();
                }
                Vec::new()
            }
            Incoming::Update { .. } | Incoming::SignOfLife {} => Vec::new(),
        };
        [events, self.events()].concat()
    }

    fn outgoing(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.talk.outbox)
    }

    fn events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.talk.events)
    }
}

impl Client<'_> {
    fn ask(&mut self, asked: Asked, method: &str, params: Value) {
        let talk = &mut self.talk;
        talk.last_request += 1;
        talk.asked.insert(talk.last_request, asked);
        talk.outbox.push(
            json!({"jsonrpc": "2.0", "id": talk.last_request, "method": method, "params": params}),
        );
    }

    fn prompt(&self, text: &str) -> Value {
        json!({"sessionId": self.talk.session, "prompt": [{"type": "text", "text": text}]})
    }

    fn queue(&mut self, id: u64, text: String) {
        self.talk.waiting.push_back((id, text));
        self.talk.events.push(Event::Accepted { id });
        self.send_waiting();
    }

    fn send_waiting(&mut self) {
        let Some((id, mut text)) = self.talk.waiting.pop_front_if(|_| !self.talk.is_busy) else {
            return;
        };
        if std::mem::take(&mut self.talk.is_new) {
            text = format!("<instructions>\n{}\n</instructions>\n\n{text}", self.agent.briefing());
        }
        self.ask(Asked::Prompt, "session/prompt", self.prompt(&text));
        self.talk.is_busy = true;
        self.talk.is_unnoted = self.talk.can_load;
        self.talk.events.extend([Event::Heard { id }, Event::Asking]);
    }

    fn response(&mut self, id: u64, result: Result<Value, RpcError>) -> Vec<Event> {
        let Some(asked) = self.talk.asked.remove(&id) else { return Vec::new() };
        let failed = |error| vec![Event::Failed { error }];
        match (asked, result) {
            (Asked::Probe, _) => return vec![Event::Alive { model: None, context_window: None }],
            (Asked::Prompt, result) => return self.end_prompt(result),
            (Asked::Steer(id, _), Ok(result)) if result["outcome"] == "injected" => {
                return vec![Event::Accepted { id }, Event::Heard { id }];
            }
            // The prompt has ended meanwhile, so the message starts the next.
            (Asked::Steer(id, text), _) => self.queue(id, text),
            (Asked::Option(value), Err(error)) => {
                return failed(Failure::permanent(format!(
                    "unknown option {value:?}: {}",
                    self.failure(error)
                )));
            }
            (_, Err(error)) => return failed(self.failure(error)),
            (Asked::Hello, Ok(hello)) => {
                self.talk.can_load = hello["agentCapabilities"]["loadSession"] == true;
                self.talk.can_steer = hello["_meta"]["steering"]["supported"] == true;
                match self.agent.task.profile.vendor().login {
                    Some(method) => {
                        self.ask(Asked::Login, "authenticate", json!({"methodId": method}))
                    }
                    None => self.open_session(),
                }
            }
            (Asked::Login, Ok(_)) => self.open_session(),
            (Asked::Session, Ok(opened)) => {
                match self.choose_options(serde_json::from_value(opened).unwrap_or_default()) {
                    Ok(()) => self.set_next_option(),
                    Err(error) => return failed(error),
                }
            }
            (Asked::Option(_), Ok(_)) => self.set_next_option(),
        }
        Vec::new()
    }

    fn open_session(&mut self) {
        let mut params = json!({"cwd": self.agent.run.cwd, "mcpServers": []});
        if !self.set_up.meta.is_null() {
            params["_meta"] = self.set_up.meta.clone();
        }
        self.talk.session = if self.talk.can_load { self.agent.conversation() } else { None };
        self.talk.is_new = self.talk.session.is_none();
        if let Some(session) = &self.talk.session {
            params["sessionId"] = session.as_str().into();
            self.updates.cost = self.agent.noted_cost();
        }
        self.ask(
            Asked::Session,
            if self.talk.is_new { "session/new" } else { "session/load" },
            params,
        );
    }

    fn choose_options(
        &mut self,
        Opened { session_id, config_options, meta }: Opened,
    ) -> Result<(), Failure> {
        self.talk.session = self.talk.session.take().or(session_id);
        self.updates.greetings = greetings(&meta);
        let option = |category: &str| {
            config_options
                .iter()
                .flatten()
                .find(|option| option.category.as_deref() == Some(category))
        };
        let wanted = [
            ("mode", self.set_up.mode.map(String::from)),
            ("model", if self.set_up.has_model { None } else { self.model.clone() }),
            (
                "thought_level",
                if self.set_up.has_thinking {
                    None
                } else {
                    self.agent.task.profile.thinking.clone()
                },
            ),
        ];
        for (category, value) in
            wanted.into_iter().filter_map(|(category, value)| Some((category, value?)))
        {
            let unknown = || {
                Failure::permanent(format!(
                    "unknown option: this agent cannot be given a {category}"
                ))
            };
            self.talk.options.push_back((option(category).ok_or_else(unknown)?.id.clone(), value));
        }
        self.model = self
            .model
            .take()
            .or(option("model").and_then(|option| option.current_value.as_str().map(String::from)));
        Ok(())
    }

    fn set_next_option(&mut self) {
        let Some((id, value)) = self.talk.options.pop_front() else {
            self.talk.is_ready = true;
            return self
                .talk
                .events
                .push(Event::Alive { model: self.model.take(), context_window: None });
        };
        let params = json!({"sessionId": self.talk.session, "configId": id, "value": value});
        self.ask(Asked::Option(value), "session/set_config_option", params);
    }

    fn end_prompt(&mut self, result: Result<Value, RpcError>) -> Vec<Event> {
        let result =
            result.map(|result| serde_json::from_value::<Prompted>(result).unwrap_or_default());
        let spent = result
            .as_ref()
            .ok()
            .and_then(|prompted| prompted.usage)
            .map(|tokens| self.updates.spend(tokens));
        // After a refusal, a waiting message may say how to go on.
        let gives_way = std::mem::take(&mut self.talk.is_interrupted)
            || self.updates.stopped_at_refusal() && !self.talk.waiting.is_empty();
        let stop = match result.as_ref().map(|prompted| prompted.stop_reason.as_str()) {
            _ if gives_way => {
                self.updates.forget_error();
                Stop::End
            }
            Ok("end_turn") => Stop::End,
            Ok("max_tokens") => Stop::Cut("the answer was cut at the model's output limit".into()),
            Ok("max_turn_requests") => {
                Stop::Cut("the agent stopped at its own limit on turns".into())
            }
            Ok("refusal") => Stop::Error(Failure::permanent("the model refused the task")),
            Ok(other) => {
                Stop::Error(Failure::transient(format!("the agent's turn ended as {other:?}")))
            }
            Err(error)
                if self
                    .agent
                    .task
                    .profile
                    .vendor()
                    .at_cost_limit
                    .is_some_and(|words| error.message.contains(words)) =>
            {
                Stop::Cut("it was stopped at its limit on cost".into())
            }
            Err(_) => Stop::Error(self.failure(result.err().expect("it is an error"))),
        };
        let (mut events, has_failed) = self.updates.end(stop);
        self.talk.is_busy = false;
        self.talk.waiting.retain(|_| !has_failed);
        events.extend(
            spent.into_iter().chain(self.talk.waiting.is_empty().then_some(Event::Settled)),
        );
        self.send_waiting();
        events
    }

    fn failure(&self, RpcError { code, message, data }: RpcError) -> Failure {
        let detail = data
            .as_str()
            .or(data["details"].as_str())
            .or(self.updates.own_error().filter(|own| !message.contains(own)));
        let words =
            [Some(message.as_str()), detail].into_iter().flatten().collect::<Vec<_>>().join(": ");
        match u16::try_from(code) {
            _ if code == wire::AUTH_REQUIRED || code == 401 => self.agent.not_logged_in(&words),
            // gemini passes on the provider's status.
            Ok(status @ 400..600) => faults::reported_with(status, &words),
            _ if self.agent.task.profile.vendor().retries_all && data["errorName"].is_string() => {
                Failure { message: words.clone(), ..faults::reported_with(400, &words) }
            }
            _ => faults::reported(words),
        }
    }
}

fn is_models(event: &Event) -> bool {
    matches!(event, Event::ToolStart { .. })
        || matches!(event, Event::Delta { text } if !text.is_empty())
}

fn greetings(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) if text.contains('\n') => vec![text.clone()],
        Value::Object(fields) => fields.values().flat_map(greetings).collect(),
        _ => Vec::new(),
    }
}
