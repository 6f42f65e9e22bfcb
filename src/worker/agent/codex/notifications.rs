//! Translates codex's notifications about a turn into the events that every agent emits.

use serde_json::json;

use super::Client;
use super::wire::{
    EndedTurn, ErrorInfo, Notification, ThreadItem, TokenUsage, ToolItem, TurnError,
};
use crate::job::{Failure, Usage};
use crate::worker::agent::event::{Event, Stop, gist_of_call, text};
use crate::worker::agent::faults;

impl Client<'_> {
    pub(super) fn notification(&mut self, news: Notification) -> Vec<Event> {
        let event = match news {
            Notification::TurnStarted { turn, .. } => {
                self.turn = Some(turn.id);
                self.send_waiting();
                Event::Asking
            }
            Notification::ItemCompleted { item: ThreadItem::UserMessage, thread_id } => {
                self.agent.note_prompt(&thread_id);
                let answer = self.turns.has_text().then(|| self.turns.end(Stop::End));
                let heard = self.unheard.pop_front().map(|id| Event::Heard { id });
                return answer.into_iter().chain(heard).chain([Event::Asking]).collect();
            }
            Notification::ItemStarted { item: ThreadItem::AgentMessage { .. }, .. }
                if self.turns.has_text() =>
            {
                return vec![self.turns.end(Stop::Tools), Event::Asking];
            }
            Notification::Delta { delta, .. } => self.turns.say(&delta),
            Notification::Output { item_id, delta, .. } => Event::tool_output(&item_id, &delta),
            Notification::ItemCompleted { item: ThreadItem::AgentMessage { text }, .. }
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
    fn trespass(&self, item: &ThreadItem) -> Option<Event> {
        let ThreadItem::CommandExecution(ToolItem { status, call, .. }) = item else { return None };
        let error =
            format!("it ran a command unasked, beyond its capability {}", self.capability());
        (!self.may_run(&call["command"]) && status.as_deref() != Some("declined"))
            .then(|| Event::Failed { error: Failure::permanent(error) })
    }

    fn end_turn(&mut self, turn: EndedTurn) -> Vec<Event> {
        self.is_busy = false;
        self.turn = None;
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

fn tool(item: &ThreadItem) -> Option<(&'static str, &ToolItem)> {
    match item {
        ThreadItem::CommandExecution(tool) => Some(("shell", tool)),
        ThreadItem::FileChange(tool) => Some(("edit", tool)),
        ThreadItem::WebSearch(tool) => Some(("search", tool)),
        ThreadItem::McpToolCall(tool) => Some(("tool", tool)),
        ThreadItem::UserMessage | ThreadItem::AgentMessage { .. } | ThreadItem::Other => None,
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
