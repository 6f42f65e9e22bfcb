//! codex's app-server protocol: JSON-RPC, with a thread that runs turns.

mod wire;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::process::Command;

use serde_json::{Value, json};

use self::wire::{
    ClientInfo, EndedTurn, ErrorInfo, Incoming, Input, Item, Notification, OpenedThread, Outgoing,
    Request, RpcError, ThreadOptions, TokenUsage, ToolItem, TurnError,
};
use super::dialect::{Dialect, converse};
use super::event::{Event, Link, Order, Protocol, Stop, gist_of_call, text};
use super::foreign::{Foreign, Turns};
use super::{approval, faults};
use crate::error::Result;
use crate::guard::reading::only_reads;
use crate::job::{Capability, Failure, Usage};
use crate::permissions::codex::{Confinement, asks_for_server};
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
    /// What an order has led to.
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

    async fn talk(&self, link: Link) -> io::Result<()> {
        talk(&self.0, link).await
    }

    fn remembers_prompt(&self) -> bool {
        self.0.remembers_prompt()
    }
}

async fn talk(agent: &Foreign<'_>, mut link: Link) -> io::Result<()> {
    let (outbox, asked, last_request, thread, is_busy, turn, waiting, unheard) = Default::default();
    let model = link.model.take();
    let mut client = Client {
        agent,
        model,
        outbox,
        asked,
        last_request,
        thread,
        is_busy,
        turn,
        waiting,
        unheard,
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

    fn obey(&mut self, order: Order) {
        match order {
            Order::Say { id, text } => {
                self.waiting.push_back((id, text));
                self.send_waiting();
            }
            // The first probe is answered when the thread is there.
            Order::Probe if self.thread.is_some() => {
                self.ask(Asked::Probe, Request::ListThreads {})
            }
            Order::Reply { call, result } => {
                let (mut response, note) = approval::settle(call, result);
                let (id, result) = (response["id"].take(), response["result"].take());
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

    /// `settings` and `hooks` are what codex has said of itself.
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
            let (thread_id, input) = (self.thread.clone(), [Input::Text { text: said.clone() }]);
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

    fn request(&mut self, method: &str, id: Value, params: &Value) -> Vec<Event> {
        let capability = self.capability();
        let reason = text(&params["reason"]);
        let sandbox = self.is_confined.then_some("the sandbox in codex's settings");
        let decisions = || (json!({"decision": "accept"}), json!({"decision": "decline"}));
        let (is_covered, deed, rule, (yes, no)) = match method {
            "item/commandExecution/requestApproval" => {
                // codex's words for a `prompt` rule.
                let rule = reason.contains("` requires approval").then_some("one of codex's rules");
                let deed = format!("Run {}\n{reason}", text(&params["command"]));
                (self.may_run(&params["command"]), deed, rule.or(sandbox), decisions())
            }
            "item/fileChange/requestApproval" if let Some(refusal) = self.misplaced() => {
                self.outbox.push(Outgoing::Result { id, result: decisions().1 });
                return vec![Event::Misplaced { refusal }];
            }
            "item/fileChange/requestApproval" => (
                capability.edits(),
                format!("Edit {}", self.edited.join(" ")),
                sandbox,
                decisions(),
            ),
            "mcpServer/elicitation/request" => {
                let is_call = params["_meta"]["codex_approval_kind"] == "mcp_tool_call";
                let rule = asks_for_server(&self.servers[text(&params["serverName"])])
                    .then_some("the server's `approval_mode` in codex's settings");
                let answers =
                    (json!({"action": "accept", "content": {}}), json!({"action": "cancel"}));
                (
                    is_call && capability == Capability::All,
                    text(&params["message"]).into(),
                    rule,
                    answers,
                )
            }
            _ => {
                self.outbox.push(unanswered(method, id));
                return Vec::new();
            }
        };
        if !is_covered {
            self.outbox.push(Outgoing::Result { id, result: no });
            return vec![Event::Note { text: format!("refused for the capability {capability}") }];
        }
        let Some(rule) = rule else {
            self.outbox.push(Outgoing::Result { id, result: yes });
            return Vec::new();
        };
        let response = |result| json!({"id": id, "result": result});
        vec![approval::ask(deed.trim(), rule, response(yes), response(no))]
    }

    /// The refusal of the latest edit, if that is outside the agent's worktree.
    fn misplaced(&self) -> Option<String> {
        let run = self.agent.run;
        let fence = run.bounds.borrow().fence.clone()?;
        self.edited.iter().find_map(|path| fence.refusal(&run.cwd.join(path)))
    }

    fn notification(&mut self, news: Notification) -> Vec<Event> {
        let event = match news {
            Notification::TurnStarted { turn, .. } => {
                self.turn = Some(turn.id);
                self.send_waiting();
                Event::Asking
            }
            Notification::ItemCompleted { item: Item::UserMessage, thread_id } => {
                self.agent.note_prompt(&thread_id);
                let answer = self.turns.has_text().then(|| self.turns.end(Stop::End));
                let heard = self.unheard.pop_front().map(|id| Event::Heard { id });
                return answer.into_iter().chain(heard).chain([Event::Asking]).collect();
            }
            Notification::ItemStarted { item: Item::AgentMessage { .. }, .. }
                if self.turns.has_text() =>
            {
                return vec![self.turns.end(Stop::Tools), Event::Asking];
            }
            Notification::Delta { delta, .. } => self.turns.say(&delta),
            Notification::Output { item_id, delta, .. } => Event::tool_output(&item_id, &delta),
            Notification::ItemCompleted { item: Item::AgentMessage { text }, .. }
                if !self.turns.has_text() =>
            {
                self.turns.say(&text)
            }
            Notification::ItemStarted { ref item, .. }
                if let Some((name, ToolItem { call, .. })) = tool(item) =>
            {
                let changes = call["changes"].as_array().into_iter().flatten();
                self.edited = changes.map(|change| text(&change["path"]).to_owned()).collect();
                let gist =
                    gist_of_call(call["changes"].get(0).or(call.get("arguments")).unwrap_or(call));
                // The rest, such as its id, differs each time.
                let args = ["command", "cwd", "changes", "tool", "arguments", "query"];
                let args = args.iter().map(|&key| (key, call[key].clone())).collect();
                return self.turns.start_tool(text(&call["id"]), name.into(), gist, &args);
            }
            Notification::ItemCompleted { ref item, .. }
                if let Some((name, ended)) = tool(item) =>
            {
                let failed = matches!(ended.status.as_deref(), Some("failed" | "declined"));
                let result = ended.call["result"]["content"].as_array().into_iter().flatten();
                let result: String = result.filter_map(|part| part["text"].as_str()).collect();
                let output = ended.aggregated_output.as_deref().unwrap_or(&result);
                let mut events =
                    self.turns.end_tool(text(&ended.call["id"]), name.into(), failed, output);
                events.extend(self.trespass(item));
                return events;
            }
            // A resumed thread repeats its last usage, sometimes after our turn was asked for.
            Notification::Usage { turn_id, token_usage, .. } if turn_id == self.turn => {
                return usage(token_usage);
            }
            Notification::Error { error, will_retry: true, .. } => {
                Event::Retrying { error: self.failure(error) }
            }
            // A call that a hook has blocked is reported in no other way.
            Notification::HookCompleted { run, .. }
                if run.event_name == "preToolUse" && run.status == "blocked" =>
            {
                let why: String = run.entries.iter().map(|entry| text(&entry["text"])).collect();
                let begun = self.turns.start_tool("", "tool".into(), why.clone(), &json!(why));
                return [begun, self.turns.end_tool("", "tool".into(), true, &why)].concat();
            }
            Notification::TurnCompleted { turn, .. } => return self.end_turn(turn),
            _ => Event::Delta { text: String::new() },
        };
        vec![event]
    }

    /// codex runs a command unasked if our hook has failed.
    fn trespass(&self, item: &Item) -> Option<Event> {
        let Item::CommandExecution(ToolItem { status, call, .. }) = item else { return None };
        let error =
            format!("it ran a command unasked, beyond its capability {}", self.capability());
        (!self.may_run(&call["command"]) && status.as_deref() != Some("declined"))
            .then(|| Event::Failed { error: Failure::permanent(error) })
    }

    fn end_turn(&mut self, turn: EndedTurn) -> Vec<Event> {
        (self.is_busy, self.turn) = (false, None);
        let stop = match turn.status.as_str() {
            "completed" => Stop::End,
            "failed" => Stop::Error(self.failure(turn.error.unwrap_or_default())),
            other => {
                Stop::Error(Failure::transient(format!("the agent's turn ended as {other:?}")))
            }
        };
        self.send_waiting();
        vec![self.turns.end(stop), Event::Settled]
    }

    fn failure(&self, error: TurnError) -> Failure {
        let status = error.codex_error_info.and_then(|info| match info {
            ErrorInfo::Detailed(kinds) => kinds.values().find_map(|kind| kind.http_status_code),
            ErrorInfo::Named(name) => match name.as_str() {
                "unauthorized" => Some(401),
                "badRequest" | "modelNotFound" | "contextWindowExceeded" => Some(400),
                _ => None,
            },
        });
        let words = format!("{} {}", error.message, error.additional_details.unwrap_or_default());
        match status {
            Some(401) => self.agent.not_logged_in(&format!("401: {}", words.trim())),
            Some(status) => faults::reported_with(status, words.trim()),
            None => faults::reported(words.trim()),
        }
    }
}

/// The response to a request that is meant for a person.
fn unanswered(method: &str, id: Value) -> Outgoing {
    let result = match method {
        "item/permissions/requestApproval" => json!({"permissions": {}, "scope": "turn"}),
        "item/tool/requestUserInput" => json!({"answers": {}}),
        _ => {
            let error = RpcError { code: -32601, message: "nobody is there to ask".into() };
            return Outgoing::Error { id, error };
        }
    };
    Outgoing::Result { id, result }
}

fn tool(item: &Item) -> Option<(&'static str, &ToolItem)> {
    match item {
        Item::CommandExecution(tool) => Some(("shell", tool)),
        Item::FileChange(tool) => Some(("edit", tool)),
        Item::WebSearch(tool) => Some(("search", tool)),
        Item::McpToolCall(tool) => Some(("tool", tool)),
        Item::UserMessage | Item::AgentMessage { .. } | Item::Other => None,
    }
}

fn usage(TokenUsage { last, model_context_window }: TokenUsage) -> Vec<Event> {
    let spent = Usage {
        input: last.input_tokens.saturating_sub(last.cached_input_tokens),
        cache_read: last.cached_input_tokens,
        output: last.output_tokens,
        ..Usage::default()
    };
    vec![
        Event::Spent { usage: spent },
        Event::Context { tokens: last.total_tokens, window: model_context_window },
    ]
}
