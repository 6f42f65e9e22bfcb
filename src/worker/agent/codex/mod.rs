//! codex's app-server protocol: JSON-RPC, with a thread that runs turns.

mod notifications;
mod requests;
mod wire;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::process::Command;

use serde_json::{Value, json};

use self::wire::{
    ClientInfo, Incoming, Input, OpenedThread, Outgoing, Request, RpcError, ThreadOptions,
};
use super::dialect::{Dialect, converse};
use super::event::{AgentOrder, AgentPipes, Event, Protocol, text};
use super::foreign::{Foreign, Turns};
use super::{approval, faults};
use crate::error::Result;
use crate::guard::reading::only_reads;
use crate::job::{Capability, Failure};
use crate::permissions::codex::Confinement;
use crate::permissions::hook;

/// What one of our requests was for.
enum Asked {
    Hello,
    Config,
    /// With the answer to `Config`.
    Hooks(Value),
    Thread,
    Turn(u64),
    Steer(u64, String),
    Probe,
}

struct Client<'a> {
    agent: &'a Foreign<'a>,
    model: Option<String>,
    outbox: Vec<Outgoing>,
    asked: HashMap<u64, Asked>,
    last_request: u64,
    thread: Option<String>,
    /// Whether a turn has been asked for and has not ended, and its id once that is known.
    is_busy: bool,
    turn: Option<String>,
    /// Messages that wait for a turn to begin or to end, and those that codex has accepted.
    waiting: VecDeque<(u64, String)>,
    unheard: VecDeque<u64>,
    turns: Turns,
    /// The events that an order has caused.
    events: Vec<Event>,
    /// Whether the person has chosen its sandbox, and their settings for MCP servers.
    is_confined: bool,
    servers: Value,
    /// The files of the latest edit, which a request for approval does not name.
    edited: Vec<String>,
}

pub struct Codex<'a>(pub Foreign<'a>);

impl Protocol for Codex<'_> {
    fn command(&self, model: Option<&str>) -> Result<Command> {
        self.0.command(model)
    }

    async fn talk(&self, link: AgentPipes) -> io::Result<()> {
        talk(&self.0, link).await
    }

    fn remembers_prompt(&self) -> bool {
        self.0.remembers_prompt()
    }
}

async fn talk(agent: &Foreign<'_>, mut link: AgentPipes) -> io::Result<()> {
    let model = link.model.take();
    let mut client = Client {
        agent,
        model,
        outbox: Vec::new(),
        asked: HashMap::new(),
        last_request: 0,
        thread: None,
        is_busy: false,
        turn: None,
        waiting: VecDeque::new(),
        unheard: VecDeque::new(),
        turns: Turns::new(&agent.task.profile),
        events: Vec::new(),
        is_confined: false,
        servers: Value::Null,
        edited: Vec::new(),
    };
    let client_info = ClientInfo { name: "pi-bg", version: env!("CARGO_PKG_VERSION") };
    client.ask(Asked::Hello, Request::Initialize { client_info });
    converse(link, client, &[]).await
}

impl Dialect for Client<'_> {
    type Incoming = Incoming;
    type Outgoing = Outgoing;

    fn obey(&mut self, order: AgentOrder) {
        match order {
            AgentOrder::Say { id, text } => {
                self.waiting.push_back((id, text));
                self.send_waiting();
            }
            // The first probe is answered when the thread is there.
            AgentOrder::Probe if self.thread.is_some() => {
                self.ask(Asked::Probe, Request::ListThreads {})
            }
            AgentOrder::Reply { call, result } => {
                let (mut response, note) = approval::settle(call, result);
                let id = response["id"].take();
                let result = response["result"].take();
                self.outbox.push(Outgoing::Result { id, result });
                self.events.push(note);
            }
            _ => {}
        }
    }

    fn translate(&mut self, incoming: Incoming) -> Vec<Event> {
        match incoming {
            Incoming::Request { id, method, params } => self.request(&method, id, &params),
            Incoming::Error { id, error } => Vec::from_iter(self.response(id, Err(error))),
            Incoming::Result { id, result } => Vec::from_iter(self.response(id, Ok(result))),
            _ if !self.is_busy => Vec::new(),
            // Its own subagents have other threads.
            Incoming::Notification(news) if Some(news.thread()) == self.thread.as_deref() => {
                self.notification(news)
            }
            Incoming::Notification(_) | Incoming::SignOfLife {} => {
                vec![Event::Delta { text: String::new() }]
            }
        }
    }

    fn outgoing(&mut self) -> Vec<Outgoing> {
        std::mem::take(&mut self.outbox)
    }

    fn events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }
}

impl Client<'_> {
    fn capability(&self) -> Capability {
        self.agent.task.profile.capability.unwrap_or_default()
    }

    fn may_run(&self, command: &Value) -> bool {
        self.capability().executes() || command.as_str().is_some_and(only_reads)
    }

    fn ask(&mut self, asked: Asked, request: Request) {
        self.last_request += 1;
        self.asked.insert(self.last_request, asked);
        self.outbox.push(Outgoing::Request { id: self.last_request, request });
    }

    /// `settings` and `hooks` are codex's answers to `Asked::Config` and `Asked::Hooks`.
    fn open_thread(&mut self, settings: &Value, hooks: &Value) -> Result<(), Failure> {
        let Confinement { sandbox, approval_policy, is_chosen } =
            Confinement::choose(self.capability(), settings);
        self.is_confined = is_chosen;
        self.servers = settings["config"]["mcp_servers"].clone();
        // A login shell would reset PATH, and with it the git guard.
        let mut config = json!({"allow_login_shell": false});
        let is_restricted = self.capability() != Capability::All;
        if is_restricted {
            // codex does not ask for every tool of an MCP server.
            for name in self.servers.as_object().into_iter().flat_map(|all| all.keys()) {
                config["mcp_servers"][name] = json!({"enabled": false});
            }
            config["features"] = json!({"apps": false, "plugins": false});
        }
        if self.agent.permissions.needs_hook || (is_restricted && is_chosen) {
            let mut listed = hooks["data"][0]["hooks"].as_array().into_iter().flatten();
            let is_ours = |it: &&Value| {
                it["source"] == "sessionFlags" && text(&it["command"]).contains(hook::VERB)
            };
            let ours = listed.find(is_ours).ok_or_else(|| {
                Failure::permanent(
                    "codex needs a hook to keep both to its rules and to its capability; turn on its feature `hooks`, or update it",
                )
            })?;
            config["hooks.state"][text(&ours["key"])] =
                json!({"enabled": true, "trusted_hash": ours["currentHash"]});
        }
        let options = ThreadOptions {
            model: self.model.clone(),
            sandbox,
            approval_policy,
            approvals_reviewer: "user",
            developer_instructions: self.agent.briefing(),
            config,
        };
        let request = match self.agent.conversation() {
            Some(thread_id) => Request::ResumeThread {
                cwd: self.agent.run.cwd.clone(),
                thread_id,
                exclude_turns: true,
                options,
            },
            None => Request::StartThread(options),
        };
        self.ask(Asked::Thread, request);
        Ok(())
    }

    fn send_waiting(&mut self) {
        while (!self.is_busy || self.turn.is_some())
            && let Some((id, said)) = self.waiting.pop_front()
        {
            let thread_id = self.thread.clone();
            let input = [Input::Text { text: said.clone() }];
            if std::mem::replace(&mut self.is_busy, true) {
                let expected_turn_id = self.turn.clone();
                self.ask(
                    Asked::Steer(id, said),
                    Request::SteerTurn { thread_id, input, expected_turn_id },
                );
            } else {
                let effort = self
                    .agent
                    .task
                    .profile
                    .thinking
                    .as_ref()
                    .map(|level| level.replace("off", "none"));
                self.ask(Asked::Turn(id), Request::StartTurn { thread_id, input, effort });
            }
        }
    }

    fn response(&mut self, id: u64, result: Result<Value, RpcError>) -> Option<Event> {
        Some(match (self.asked.remove(&id)?, result) {
            (Asked::Probe, _) => Event::Alive { model: None, context_window: None },
            // The turn has ended meanwhile, so the message starts the next.
            (Asked::Steer(id, said), Err(_)) => {
                self.turn = None;
                self.waiting.push_back((id, said));
                self.send_waiting();
                return None;
            }
            (Asked::Hooks(settings), hooks) => Event::Failed {
                error: self.open_thread(&settings, &hooks.unwrap_or_default()).err()?,
            },
            (_, Err(error)) => Event::Failed { error: faults::reported(error.message) },
            (Asked::Hello, Ok(_)) => {
                self.outbox.push(Outgoing::Notification { method: "initialized" });
                let cwd = self.agent.run.cwd.clone();
                self.ask(Asked::Config, Request::ReadConfig { cwd, include_layers: true });
                return None;
            }
            (Asked::Config, Ok(settings)) => {
                self.ask(Asked::Hooks(settings), Request::ListHooks {});
                return None;
            }
            (Asked::Thread, Ok(opened)) => match serde_json::from_value(opened) {
                Ok(OpenedThread { thread, model, model_provider }) => {
                    self.thread = Some(thread.id);
                    Event::Alive {
                        model: Some(format!("{model_provider}/{model}")),
                        context_window: None,
                    }
                }
                Err(_) => Event::Failed { error: Failure::permanent("codex named no thread") },
            },
            (Asked::Turn(id) | Asked::Steer(id, _), Ok(_)) => {
                self.unheard.push_back(id);
                Event::Accepted { id }
            }
        })
    }
}
