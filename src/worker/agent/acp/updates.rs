//! An ACP agent's session updates as events, and its requests for permission.

use agent_client_protocol::v1::schema::{
    PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    SelectedPermissionOutcome, SessionUpdate,
};
use serde_json::{Value, json};

use crate::job::{Capability, Failure, Profile, Usage};
use crate::worker::agent::event::{Event, Stop, gist_of_call, text};
use crate::worker::agent::foreign::Turns;

const EDITS: [&str; 3] = ["edit", "delete", "move"];

#[derive(Default)]
pub struct Updates {
    turns: Turns,
    /// Tool calls that have not ended, with all that their updates have said.
    calls: Vec<OpenToolCall>,
    /// Some agents repeat the greeting of a new session as if the model had said it.
    pub greetings: Vec<String>,
    /// The session's cost so far, which is what an update gives.
    cost: f64,
    pub capability: Capability,
}

struct OpenToolCall {
    fields: Value,
    is_announced: bool,
}

impl Updates {
    /// Outside a prompt, as while a session is replayed, only the running total matters.
    pub fn translate(&mut self, update: &SessionUpdate, in_prompt: bool) -> Vec<Event> {
        let update = json!(update);
        match text(&update["sessionUpdate"]) {
            "usage_update" => {
                let total = update["cost"]["amount"]
                    .as_f64()
                    .filter(|_| update["cost"]["currency"] == "USD");
                let more = total.map(|total| total - std::mem::replace(&mut self.cost, total));
                let spent = more
                    .filter(|&more| more > 0.0 && in_prompt)
                    .map(|cost| Usage { cost, ..Usage::default() });
                let context = Event::Context {
                    tokens: update["used"].as_u64().unwrap_or(0),
                    window: update["size"].as_u64(),
                };
                [context].into_iter().chain(spent.map(|usage| Event::Spent { usage })).collect()
            }
            _ if !in_prompt => Vec::new(),
            "agent_message_chunk" => match text(&update["content"]["text"]) {
                said if self.greetings.iter().any(|greeting| greeting == said) => Vec::new(),
                said => vec![self.turns.say(said)],
            },
            "tool_call" | "tool_call_update" => self.update_call(update),
            _ => vec![Event::Delta { text: String::new() }],
        }
    }

    fn merge(&mut self, update: Value) -> usize {
        let known =
            self.calls.iter().position(|call| call.fields["toolCallId"] == update["toolCallId"]);
        let at = known.unwrap_or_else(|| {
            self.calls.push(OpenToolCall { fields: json!({}), is_announced: false });
            self.calls.len() - 1
        });
        for (key, value) in
            update.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
        {
            self.calls[at].fields[key] = value.clone();
        }
        at
    }

    fn update_call(&mut self, update: Value) -> Vec<Event> {
        let at = self.merge(update);
        let status = text(&self.calls[at].fields["status"]).to_owned();
        let mut events = match status.as_str() {
            // Its arguments may still be streaming.
            "" | "pending" => return vec![Event::Delta { text: String::new() }],
            _ => self.announce(at),
        };
        if status != "in_progress" {
            let call = self.calls.remove(at).fields;
            let parts = call["content"].as_array().into_iter().flatten();
            let output: Vec<_> =
                parts.filter_map(|part| part["content"]["text"].as_str()).collect();
            events.extend(self.turns.end_tool(
                kind(&call).into(),
                status == "failed",
                &output.join("\n"),
            ));
            let breach = match kind(&call) {
                kind if EDITS.contains(&kind) && !self.capability.edits() => Some("edited a file"),
                "execute" if !self.capability.executes() => Some("ran a command"),
                _ => None,
            };
            if let Some(deed) = breach.filter(|_| status == "completed") {
                let error = format!("it {deed} unasked, beyond its capability {}", self.capability);
                events.push(Event::Failed { error: Failure::permanent(error) });
            }
        }
        events
    }

    fn announce(&mut self, at: usize) -> Vec<Event> {
        let call = &mut self.calls[at];
        if std::mem::replace(&mut call.is_announced, true) {
            return vec![Event::Delta { text: String::new() }];
        }
        let summary = Some(gist_of_call(&call.fields["rawInput"])).filter(|gist| !gist.is_empty());
        self.turns.start_tool(
            kind(&call.fields).into(),
            summary.unwrap_or(text(&call.fields["title"]).into()),
        )
    }

    pub fn has_pending(&self) -> bool {
        self.calls.iter().any(|call| !call.is_announced)
    }

    /// Some agents never say that a pending call has begun.
    pub fn announce_pending(&mut self) -> Vec<Event> {
        (0..self.calls.len()).flat_map(|at| self.announce(at)).collect()
    }

    pub fn end(&mut self, stop: Stop) -> Event {
        self.calls.clear();
        self.turns.end(stop)
    }

    /// Allows a call once if the capability covers its kind, and rejects it otherwise.
    pub fn decide(
        &mut self,
        request: &RequestPermissionRequest,
        profile: &Profile,
    ) -> (RequestPermissionOutcome, Event) {
        let known = self.calls.len();
        let at = self.merge(json!(request.tool_call));
        let (call, capability) = (&self.calls[at].fields, profile.capability.unwrap_or_default());
        let paths = call["locations"].as_array().into_iter().flatten();
        let is_gits = paths
            .map(|place| text(&place["path"]))
            .any(|path| path.split('/').any(|part| part == ".git"));
        let is_allowed = match kind(call) {
            "read" | "search" | "think" | "fetch" => true,
            kind if EDITS.contains(&kind) => {
                capability.edits() && !(is_gits && profile.guards_git())
            }
            "execute" => capability.executes(),
            _ => capability == Capability::All,
        };
        let wanted = match is_allowed {
            true => [PermissionOptionKind::AllowOnce, PermissionOptionKind::AllowAlways],
            false => [PermissionOptionKind::RejectOnce, PermissionOptionKind::RejectAlways],
        };
        let option = wanted
            .iter()
            .find_map(|kind| request.options.iter().find(|option| option.kind == *kind));
        let outcome = option.map_or(RequestPermissionOutcome::Cancelled, |option| {
            RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(
                option.option_id.clone(),
            ))
        });
        let verb = if is_allowed { "allowed" } else { "refused" };
        let note = Event::Note {
            text: format!("{verb} for the capability {capability}: {}", text(&call["title"])),
        };
        // A request need not be about a call that will ever end.
        if self.calls.len() > known {
            self.calls.pop();
        }
        (outcome, note)
    }
}

fn kind(call: &Value) -> &str {
    call["kind"].as_str().unwrap_or("tool")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permission_follows_the_capability_and_the_git_guard() {
        let allows = |capability, kind: &str, path: &str| {
            let option = |kind: &str| json!({"optionId": kind, "name": kind, "kind": kind});
            let request = json!({
                "sessionId": "s", "options": [option("allow_always"), option("reject_once"), option("allow_once")],
                "toolCall": {"toolCallId": "1", "kind": kind, "locations": [{"path": path}]},
            });
            let profile = Profile { capability: Some(capability), ..Profile::default() };
            let (outcome, _) =
                Updates::default().decide(&serde_json::from_value(request).unwrap(), &profile);
            json!(outcome)["optionId"] == "allow_once"
        };
        let row = |capability| {
            ["read", "edit", "execute", "other"].map(|kind| allows(capability, kind, "/a"))
        };
        assert_eq!(row(Capability::ReadOnly), [true, false, false, false]);
        assert_eq!(row(Capability::ReadWrite), [true, true, false, false]);
        assert_eq!(row(Capability::Execute), [true, false, true, false]);
        assert_eq!(row(Capability::All), [true; 4]);
        assert!(!allows(Capability::All, "edit", "/a/.git/config"));
    }
}
