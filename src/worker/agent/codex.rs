//! codex's app-server protocol: JSON-RPC, with a thread that runs turns.

use std::collections::{HashMap, VecDeque};
use std::io;

use serde_json::{Value, json};

use super::dialect::{Dialect, converse};
use super::event::{Event, Link, Order, Stop, gist_of_call, text};
use super::foreign::{Foreign, Turns};
use crate::job::{Capability, Usage};

/// What one of our requests was for.
enum Asked {
    Hello,
    Thread,
    Turn(u64),
    Steer(u64, String),
    Probe,
}

struct Codex<'a> {
    agent: &'a Foreign<'a>,
    model: Option<String>,
    outbox: Vec<Value>,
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
}

pub async fn talk(agent: &Foreign<'_>, mut link: Link) -> io::Result<()> {
    let (outbox, asked, last_request, thread, is_busy, turn, waiting, unheard, turns) =
        Default::default();
    let model = link.model.take();
    let mut codex = Codex {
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
        turns,
    };
    let client = json!({"name": "pi-bg", "version": env!("CARGO_PKG_VERSION")});
    codex.ask(Asked::Hello, "initialize", json!({"clientInfo": client}));
    converse(link, codex, &[]).await
}

impl Dialect for Codex<'_> {
    fn obey(&mut self, order: Order) {
        match order {
            Order::Say { id, text } => {
                self.waiting.push_back((id, text));
                self.send_waiting();
            }
            // The first probe is answered when the thread is there.
            Order::Probe if self.thread.is_some() => {
                self.ask(Asked::Probe, "thread/loaded/list", json!({}))
            }
            _ => {}
        }
    }

    fn translate(&mut self, message: &Value) -> Vec<Event> {
        match (message["method"].as_str(), &message["id"]) {
            (None, id) => match id.as_u64().and_then(|id| self.asked.remove(&id)) {
                Some(asked) => self.response(asked, message),
                None => Vec::new(),
            },
            // Its own subagents have other threads.
            (Some(_), Value::Null)
                if message["params"]["threadId"].as_str() != self.thread.as_deref() =>
            {
                self.is_busy.then(|| Event::Delta { text: String::new() }).into_iter().collect()
            }
            (Some(method), Value::Null) => self.notification(method, &message["params"]),
            (Some(method), id) => self.request(method, id),
        }
    }

    fn outgoing(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.outbox)
    }
}

impl Codex<'_> {
    fn capability(&self) -> Capability {
        self.agent.task.profile.capability.unwrap_or_default()
    }

    fn ask(&mut self, asked: Asked, method: &str, params: Value) {
        self.last_request += 1;
        self.asked.insert(self.last_request, asked);
        self.outbox.push(json!({"id": self.last_request, "method": method, "params": params}));
    }

    fn open_thread(&mut self) {
        // Short of `all`, codex runs unasked only what it knows to be reading.
        let (sandbox, approvals) = match self.capability() {
            Capability::All => ("workspace-write", "on-request"),
            _ => ("read-only", "untrusted"),
        };
        let mut params = json!({
            "cwd": self.agent.run.plan.cwd, "model": self.model, "sandbox": sandbox, "approvalPolicy": approvals,
            "developerInstructions": self.agent.briefing(),
            // A login shell would reset PATH, and with it the git guard.
            "config": {"allow_login_shell": false},
        });
        self.outbox.push(json!({"method": "initialized"}));
        match self.agent.conversation() {
            Some(thread) => {
                (params["threadId"], params["excludeTurns"]) = (thread.into(), true.into());
                self.ask(Asked::Thread, "thread/resume", params);
            }
            None => self.ask(Asked::Thread, "thread/start", params),
        }
    }

    fn send_waiting(&mut self) {
        while (!self.is_busy || self.turn.is_some())
            && let Some((id, said)) = self.waiting.pop_front()
        {
            let mut params =
                json!({"threadId": self.thread, "input": [{"type": "text", "text": said}]});
            if std::mem::replace(&mut self.is_busy, true) {
                params["expectedTurnId"] = json!(self.turn);
                self.ask(Asked::Steer(id, said), "turn/steer", params);
            } else {
                params["effort"] = json!(
                    self.agent.task.profile.thinking.as_deref().map(|t| t.replace("off", "none"))
                );
                self.ask(Asked::Turn(id), "turn/start", params);
            }
        }
    }

    fn response(&mut self, asked: Asked, response: &Value) -> Vec<Event> {
        let result = &response["result"];
        let event = match (asked, response["error"]["message"].as_str()) {
            (Asked::Probe, _) => Event::Alive { model: None, context_window: None },
            // The turn has ended meanwhile, so the message starts the next.
            (Asked::Steer(id, said), Some(_)) => {
                self.turn = None;
                self.waiting.push_back((id, said));
                self.send_waiting();
                return Vec::new();
            }
            (_, Some(error)) => Event::Failed { error: error.into() },
            (Asked::Hello, None) => {
                self.open_thread();
                return Vec::new();
            }
            (Asked::Thread, None) => {
                self.thread = Some(text(&result["thread"]["id"]).into());
                let model =
                    format!("{}/{}", text(&result["modelProvider"]), text(&result["model"]));
                Event::Alive { model: Some(model), context_window: None }
            }
            (Asked::Turn(id) | Asked::Steer(id, _), None) => {
                self.unheard.push_back(id);
                Event::Accepted { id }
            }
        };
        vec![event]
    }

    fn request(&mut self, method: &str, id: &Value) -> Vec<Event> {
        let capability = self.capability();
        let decide =
            |is_allowed: bool| json!({"decision": if is_allowed { "accept" } else { "decline" }});
        let result = match method {
            "item/commandExecution/requestApproval" => decide(capability.executes()),
            "item/fileChange/requestApproval" => decide(capability.edits()),
            "item/permissions/requestApproval" => json!({"permissions": {}, "scope": "turn"}),
            "item/tool/requestUserInput" => json!({"answers": {}}),
            "mcpServer/elicitation/request" => json!({"action": "cancel"}),
            _ => Value::Null,
        };
        self.outbox.push(match result {
            Value::Null => {
                json!({"id": id, "error": {"code": -32601, "message": "nobody is there to ask"}})
            }
            _ => json!({"id": id, "result": result}),
        });
        let note = || Event::Note { text: format!("refused for the capability {capability}") };
        (result["decision"] == "decline").then(note).into_iter().collect()
    }

    fn notification(&mut self, method: &str, params: &Value) -> Vec<Event> {
        let item = &params["item"];
        let event = match (method, text(&item["type"])) {
            _ if !self.is_busy => return Vec::new(),
            ("turn/started", _) => {
                self.turn = Some(text(&params["turn"]["id"]).into());
                self.send_waiting();
                Event::Asking
            }
            ("item/completed", "userMessage") => {
                self.thread.as_ref().inspect(|thread| self.agent.note_prompt(thread));
                let answer = self.turns.has_text().then(|| self.turns.end(Stop::End));
                let heard = self.unheard.pop_front().map(|id| Event::Heard { id });
                return answer.into_iter().chain(heard).chain([Event::Asking]).collect();
            }
            ("item/started", "agentMessage") if self.turns.has_text() => {
                return vec![self.turns.end(Stop::Tools), Event::Asking];
            }
            ("item/agentMessage/delta", _) => self.turns.say(text(&params["delta"])),
            ("item/completed", "agentMessage") if !self.turns.has_text() => {
                self.turns.say(text(&item["text"]))
            }
            ("item/started", kind) if let Some(name) = tool(kind) => {
                let gist =
                    gist_of_call(item["changes"].get(0).or(item.get("arguments")).unwrap_or(item));
                return self.turns.start_tool(name.into(), gist);
            }
            ("item/completed", kind) if let Some(name) = tool(kind) => {
                let failed = ["failed", "declined"].contains(&text(&item["status"]));
                return self.turns.end_tool(name.into(), failed, text(&item["aggregatedOutput"]));
            }
            // A resumed thread repeats its last usage, sometimes after our turn was asked for.
            ("thread/tokenUsage/updated", _)
                if params["turnId"].as_str() == self.turn.as_deref() =>
            {
                return usage(&params["tokenUsage"]);
            }
            ("error", _) if params["willRetry"] == true => {
                Event::Retrying { error: self.describe(&params["error"]) }
            }
            ("turn/completed", _) => return self.end_turn(&params["turn"]),
            _ => Event::Delta { text: String::new() },
        };
        vec![event]
    }

    fn end_turn(&mut self, turn: &Value) -> Vec<Event> {
        (self.is_busy, self.turn) = (false, None);
        let stop = match text(&turn["status"]) {
            "completed" => Stop::End,
            "failed" => Stop::Error(self.describe(&turn["error"])),
            other => Stop::Error(format!("the agent's turn ended as {other:?}")),
        };
        self.send_waiting();
        vec![self.turns.end(stop), Event::Settled]
    }

    fn describe(&self, error: &Value) -> String {
        let info = &error["codexErrorInfo"];
        let status = info
            .as_object()
            .and_then(|kinds| kinds.values().find_map(|kind| kind["httpStatusCode"].as_u64()));
        let status = status.or(match text(info) {
            "unauthorized" => Some(401),
            "badRequest" | "modelNotFound" | "contextWindowExceeded" => Some(400),
            _ => None,
        });
        let words = format!("{} {}", text(&error["message"]), text(&error["additionalDetails"]));
        match status {
            Some(401) => self.agent.with_login_hint(&format!("401: {}", words.trim())),
            Some(status) => format!("{status}: {}", words.trim()),
            None => words.trim().into(),
        }
    }
}

fn tool(kind: &str) -> Option<&'static str> {
    match kind {
        "commandExecution" => Some("shell"),
        "fileChange" => Some("edit"),
        "webSearch" => Some("search"),
        "mcpToolCall" | "dynamicToolCall" | "collabAgentToolCall" => Some("tool"),
        _ => None,
    }
}

fn usage(usage: &Value) -> Vec<Event> {
    let [all, input, cache_read, output] =
        ["totalTokens", "inputTokens", "cachedInputTokens", "outputTokens"]
            .map(|key| usage["last"][key].as_u64().unwrap_or(0));
    let spent =
        Usage { input: input.saturating_sub(cache_read), cache_read, output, ..Usage::default() };
    vec![
        Event::Spent { usage: spent },
        Event::Context { tokens: all, window: usage["modelContextWindow"].as_u64() },
    ]
}
