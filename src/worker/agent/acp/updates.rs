//! An ACP agent's session updates as events, and its requests for permission.

use serde_json::{Value, json};

use super::wire::{Cost, Permission, Tokens, ToolCall, Update};
use crate::guard::reading::only_reads;
use crate::job::{Capability, Failure, Profile, Usage};
use crate::worker::agent::event::{Event, Stop, gist_of_call};
use crate::worker::agent::faults;
use crate::worker::agent::foreign::Turns;

const EDITS: [&str; 3] = ["edit", "delete", "move"];
const SIGN_OF_LIFE: Event = Event::Delta { text: String::new() };

pub struct Updates<'a> {
    profile: &'a Profile,
    turns: Turns,
    /// Tool calls that have not ended, with all that their updates have said, and whether each has
    /// been announced.
    calls: Vec<(ToolCall, bool)>,
    /// Some agents repeat the greeting of a new session as if the model had said it.
    pub greetings: Vec<String>,
    /// What looks like an error of the agent's own. If more text follows, the model wrote it.
    held: Option<String>,
    /// The session's cost so far, which is what an update gives, and this process's tokens.
    pub cost: f64,
    tokens: Tokens,
}

impl<'a> Updates<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let (calls, greetings, held, cost, tokens) = Default::default();
        Self { profile, turns: Turns::new(profile), calls, greetings, held, cost, tokens }
    }

    fn capability(&self) -> Capability {
        self.profile.capability.unwrap_or_default()
    }

    pub fn translate(&mut self, update: Update) -> Vec<Event> {
        match update {
            Update::Usage { used, size, cost } => {
                let mut events = vec![Event::Context { tokens: used, window: size }];
                if let Some(Cost { amount, .. }) = cost.filter(|cost| cost.currency == "USD") {
                    // A total that falls has begun again.
                    let cost = if amount < self.cost { amount } else { amount - self.cost };
                    self.cost = amount;
                    events.push(Event::Spent { usage: Usage { cost, ..Usage::default() } });
                }
                events
            }
            Update::AgentMessageChunk { content } => self.say(content.text),
            Update::ToolCall(call) => [self.release(), self.update_call(call)].concat(),
            Update::Notice { title, description } => {
                vec![Event::Note { text: description.unwrap_or(title) }]
            }
            Update::Other => vec![SIGN_OF_LIFE],
        }
    }

    fn say(&mut self, text: String) -> Vec<Event> {
        let (vendor, mut events) = (self.profile.vendor(), self.release());
        let begins = |starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
        match text {
            _ if self.greetings.contains(&text) => {}
            _ if begins(vendor.errors) => self.held = Some(text),
            _ if begins(vendor.notes) => events.push(Event::Note { text }),
            _ => events.push(self.turns.say(&text)),
        }
        events
    }

    fn release(&mut self) -> Vec<Event> {
        Vec::from_iter(self.held.take().map(|text| self.turns.say(&text)))
    }

    pub fn own_error(&self) -> Option<&str> {
        self.held.as_deref()
    }

    pub fn spend(&mut self, tokens: Tokens) -> Event {
        let earlier = if self.profile.vendor().sums_tokens {
            std::mem::replace(&mut self.tokens, tokens)
        } else {
            Tokens::default()
        };
        let more = |of: fn(&Tokens) -> u64| of(&tokens).saturating_sub(of(&earlier));
        let usage = Usage {
            input: more(|it| it.input_tokens),
            output: more(|it| it.output_tokens),
            cache_read: more(|it| it.cached_read_tokens.unwrap_or(0)),
            cache_write: more(|it| it.cached_write_tokens.unwrap_or(0)),
            ..Usage::default()
        };
        Event::Spent { usage }
    }

    /// What an agent says about being interrupted is no error.
    pub fn forget_error(&mut self) {
        self.held = None;
    }

    /// Also returns whether the prompt has failed.
    pub fn end(&mut self, stop: Stop) -> (Vec<Event>, bool) {
        let stop = match self
            .held
            .take_if(|_| self.profile.vendor().hides_errors || matches!(stop, Stop::Error(_)))
        {
            _ if matches!(stop, Stop::Error(_)) => stop,
            Some(words) if words.contains("cancelled") => Stop::Error(Failure::permanent(format!(
                "it stopped when a call beyond its capability {} was refused",
                self.capability()
            ))),
            Some(words) => Stop::Error(faults::reported(words)),
            None => stop,
        };
        let (mut events, has_failed) = (self.release(), matches!(stop, Stop::Error(_)));
        self.calls.clear();
        events.push(self.turns.end(stop));
        (events, has_failed)
    }

    fn merge(&mut self, new: ToolCall) -> usize {
        let known = self.calls.iter().position(|(call, _)| call.tool_call_id == new.tool_call_id);
        let at = known.unwrap_or_else(|| {
            self.calls.push(Default::default());
            self.calls.len() - 1
        });
        let old = std::mem::take(&mut self.calls[at].0);
        self.calls[at].0 = ToolCall {
            tool_call_id: new.tool_call_id,
            title: new.title.or(old.title),
            kind: new.kind.or(old.kind),
            status: new.status.or(old.status),
            raw_input: new.raw_input.or(old.raw_input),
            content: new.content.or(old.content),
            locations: new.locations.or(old.locations),
        };
        at
    }

    fn update_call(&mut self, update: ToolCall) -> Vec<Event> {
        let at = self.merge(update);
        let status = self.calls[at].0.status.clone().unwrap_or("pending".into());
        // Its arguments may still be streaming.
        if status == "pending" && self.command(&self.calls[at].0).is_none() {
            return vec![SIGN_OF_LIFE];
        }
        let mut events = self.announce(at);
        if status == "completed" || status == "failed" {
            let (call, _) = self.calls.remove(at);
            let output: Vec<_> = call
                .content
                .iter()
                .flatten()
                .map(|part| part.content.text.as_str())
                .filter(|text| !text.is_empty())
                .collect();
            events.extend(self.turns.end_tool(
                kind(&call).into(),
                status == "failed",
                &output.join("\n"),
            ));
            let deed = if kind(&call) == "execute" {
                Some("ran a command")
            } else {
                EDITS.contains(&kind(&call)).then_some("edited a file")
            };
            if let Some(deed) = deed.filter(|_| status == "completed" && !self.covers(&call)) {
                let error =
                    format!("it {deed} unasked, beyond its capability {}", self.capability());
                events.push(Event::Failed { error: Failure::permanent(error) });
            }
        }
        events
    }

    fn announce(&mut self, at: usize) -> Vec<Event> {
        let (call, is_announced) = &mut self.calls[at];
        if std::mem::replace(is_announced, true) {
            return vec![SIGN_OF_LIFE];
        }
        let summary = call.raw_input.as_ref().map(gist_of_call).filter(|gist| !gist.is_empty());
        let summary = summary.or(call.title.clone()).unwrap_or_default();
        // Not every agent shows a call's arguments.
        let edits: Vec<_> = call.content.iter().flatten().map(|part| &part.new_text).collect();
        self.turns.start_tool(
            kind(call).into(),
            summary,
            &serde_json::json!([call.raw_input, edits]),
        )
    }

    /// Some agents never say that a pending call has begun.
    pub fn announce_pending(&mut self) -> Vec<Event> {
        let pending: Vec<_> = (0..self.calls.len()).filter(|&at| !self.calls[at].1).collect();
        pending.into_iter().flat_map(|at| self.announce(at)).collect()
    }

    fn command<'call>(&self, call: &'call ToolCall) -> Option<&'call str> {
        let title = call.title.as_deref().filter(|_| self.profile.vendor().titles_commands);
        call.raw_input.as_ref().and_then(|input| input["command"].as_str()).or(title)
    }

    fn covers(&self, call: &ToolCall) -> bool {
        match kind(call) {
            "read" | "search" | "think" | "fetch" => true,
            kind if EDITS.contains(&kind) => self.capability().edits(),
            "execute" => self.capability().executes() || self.command(call).is_some_and(only_reads),
            _ => self.capability() == Capability::All,
        }
    }

    /// Allows a call once if the capability covers it, and rejects it otherwise.
    pub fn decide(&mut self, Permission { tool_call, options }: Permission) -> (Value, Vec<Event>) {
        let (known, at) = (self.calls.len(), self.merge(tool_call));
        let call = &self.calls[at].0;
        let is_gits = call
            .locations
            .iter()
            .flatten()
            .any(|place| place.path.split('/').any(|part| part == ".git"));
        let is_allowed = self.covers(call)
            && !(is_gits && EDITS.contains(&kind(call)) && self.profile.guards_git());
        let (wanted, verb) = if is_allowed { ("allow", "allowed") } else { ("reject", "refused") };
        let option = ["once", "always"].iter().find_map(|when| {
            options.iter().find(|option| option.kind == format!("{wanted}_{when}"))
        });
        let outcome = option.map_or(
            json!({"outcome": "cancelled"}),
            |option| json!({"outcome": "selected", "optionId": option.option_id}),
        );
        let note = Event::Note {
            text: format!(
                "{verb} for the capability {}: {}",
                self.capability(),
                call.title.as_deref().unwrap_or_default()
            ),
        };
        // A request need not be about a call that will ever end.
        let begun = if self.calls.len() > known {
            self.calls.pop().map(|_| Vec::new()).unwrap_or_default()
        } else {
            self.announce(at)
        };
        (
            outcome,
            [
                begun,
                Vec::from_iter(
                    (self.capability() != Capability::All || !is_allowed).then_some(note),
                ),
            ]
            .concat(),
        )
    }
}

fn kind(call: &ToolCall) -> &str {
    call.kind.as_deref().unwrap_or("tool")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permission_follows_the_capability_and_the_git_guard() {
        let allows = |capability, kind: &str, path: &str| {
            let option = |kind: &str| json!({"optionId": kind, "name": kind, "kind": kind});
            let request = json!({
                "options": [option("allow_always"), option("reject_once"), option("allow_once")],
                "toolCall": {"toolCallId": "1", "kind": kind, "locations": [{"path": path}]},
            });
            let profile = Profile { capability: Some(capability), ..Profile::default() };
            Updates::new(&profile).decide(serde_json::from_value(request).unwrap()).0["optionId"]
                == "allow_once"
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
