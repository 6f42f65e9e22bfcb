//! An ACP agent's session updates as events, and its requests for permission.

use std::path::Path;

use serde_json::{Value, json};

use super::calls;
use super::wire::{Cost, Permission, Tokens, ToolCall, Update};
use crate::guard::reading::only_reads;
use crate::job::{Capability, Failure, Profile, Usage};
use crate::permissions::{RuleVerdict, Rules};
use crate::worker::agent::event::{Event, Stop, gist_of_call};
use crate::worker::agent::foreign::Turns;
use crate::worker::agent::{approval, faults};
use crate::worker::bounds::Fence;

const EDITS: [&str; 3] = ["edit", "delete", "move"];
const SIGN_OF_LIFE: Event = Event::Delta { text: String::new() };

pub struct Updates<'a> {
    profile: &'a Profile,
    rules: &'a Rules,
    dir: &'a Path,
    pub fence: Option<Fence>,
    /// The ids of the calls for which one of the person's hooks requires approval.
    hooked: Vec<String>,
    turns: Turns,
    /// Tool calls that have not ended, with all that their updates have said, and whether each has
    /// been announced.
    calls: Vec<(ToolCall, bool)>,
    /// Some agents repeat the greeting of a new session as if the model had said it.
    pub greetings: Vec<String>,
    /// Text that looks like an error from the agent itself. If more text follows, the model wrote
    /// it after all.
    held: Option<String>,
    /// The session's cost so far, which is what an update gives, and this process's tokens.
    pub cost: f64,
    tokens: Tokens,
}

impl<'a> Updates<'a> {
    pub fn new(profile: &'a Profile, rules: &'a Rules, dir: &'a Path) -> Self {
        Self {
            profile,
            rules,
            dir,
            fence: None,
            hooked: Vec::new(),
            turns: Turns::new(profile),
            calls: Vec::new(),
            greetings: Vec::new(),
            held: None,
            cost: 0.0,
            tokens: Tokens::default(),
        }
    }

    fn capability(&self) -> Capability {
        self.profile.capability.unwrap_or_default()
    }

    pub fn translate(&mut self, update: Update) -> Vec<Event> {
        match update {
            Update::Usage { used, size, cost } => {
                let mut events = vec![Event::Context { tokens: used, window: size }];
                if let Some(Cost { amount, .. }) = cost.filter(|cost| cost.currency == "USD") {
                    // If the total has fallen, the agent has restarted its count.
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
        let vendor = self.profile.vendor();
        let mut events = self.release();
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

    /// Discards a held error, since what an agent says about being interrupted is not one.
    pub fn forget_error(&mut self) {
        self.held = None;
    }

    /// Some agents end their turn when a call is refused.
    pub fn stopped_at_refusal(&self) -> bool {
        self.held.as_ref().is_some_and(|words| words.contains("cancelled"))
    }

    /// Also returns whether the prompt has failed.
    pub fn end(&mut self, stop: Stop) -> (Vec<Event>, bool) {
        let at_refusal = self.stopped_at_refusal();
        let is_held_an_error = self.profile.vendor().hides_errors || matches!(stop, Stop::Error(_));
        let error = if is_held_an_error { self.held.take() } else { None };
        let stop = match error {
            _ if matches!(stop, Stop::Error(_)) => stop,
            Some(_) if at_refusal => Stop::Error(Failure::permanent(format!(
                "it stopped when a call was refused, under the capability {}",
                self.capability()
            ))),
            Some(words) => Stop::Error(faults::reported(words)),
            None => stop,
        };
        let mut events = self.release();
        let has_failed = matches!(stop, Stop::Error(_));
        self.calls.clear();
        self.hooked.clear();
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
            name: old.name.or(new.name).or(new.title.clone()),
            title: new.title.or(old.title),
            kind: new.kind.or(old.kind),
            status: new.status.or(old.status),
            raw_input: new.raw_input.or(old.raw_input),
            content: new.content.or(old.content),
            locations: new.locations.filter(|places| !places.is_empty()).or(old.locations),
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
                &call.tool_call_id,
                kind(&call).into(),
                status == "failed",
                &output.join("\n"),
            ));
            events.extend(self.misplaced(&call));
            let deed = if kind(&call) == "execute" {
                Some("ran a command")
            } else {
                EDITS.contains(&kind(&call)).then_some("edited a file")
            };
            if let Some(deed) = deed
                && status == "completed"
                && !self.covers(&call)
            {
                let error =
                    format!("it {deed} unasked, beyond its capability {}", self.capability());
                events.push(Event::Failed { error: Failure::permanent(error) });
            }
        } else if let (call, _) = &self.calls[at]
            && status == "in_progress"
            && let Some(part) = call.content.iter().flatten().last()
        {
            events.push(Event::tool_output(&call.tool_call_id, &part.content.text));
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
        let mut args = call.raw_input.clone().filter(Value::is_object).unwrap_or(json!({}));
        args["shown_edits"] = json!(edits);
        self.turns.start_tool(&call.tool_call_id, kind(call).into(), summary, &args)
    }

    /// Some agents never say that a pending call has begun.
    pub fn announce_pending(&mut self) -> Vec<Event> {
        let pending: Vec<_> = (0..self.calls.len()).filter(|&at| !self.calls[at].1).collect();
        pending.into_iter().flat_map(|at| self.announce(at)).collect()
    }

    fn command<'call>(&self, call: &'call ToolCall) -> Option<&'call str> {
        let title =
            if self.profile.vendor().titles_commands { call.title.as_deref() } else { None };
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

    /// A hook's output does not say which call it is about.
    pub fn ask_for_open_calls(&mut self) {
        self.hooked.extend(self.calls.iter().map(|(call, _)| call.tool_call_id.clone()));
    }

    /// Returns the event that refuses an edit outside the agent's worktree.
    fn misplaced(&self, call: &ToolCall) -> Option<Event> {
        if !EDITS.contains(&kind(call)) {
            return None;
        }
        let fence = self.fence.as_ref()?;
        let mut places = call.locations.iter().flatten();
        let refusal = places.find_map(|place| fence.refusal(&self.dir.join(&place.path)))?;
        Some(Event::Misplaced { refusal })
    }

    /// Whether the call may go ahead, and the source of that decision.
    fn judge(&self, call: &ToolCall) -> (RuleVerdict, String) {
        let capability = format!("the capability {}", self.capability());
        let mut places = call.locations.iter().flatten();
        let is_gits = places.any(|place| place.path.split('/').any(|part| part == ".git"));
        if !self.covers(call)
            || (is_gits && EDITS.contains(&kind(call)) && self.profile.guards_git())
        {
            return (RuleVerdict::Deny, capability);
        }
        if self.misplaced(call).is_some() {
            return (RuleVerdict::Deny, "its worktree".into());
        }
        let described = calls::for_rules(call, self.command(call), self.profile.vendor(), self.dir);
        match self.rules.against(&described) {
            Some(rule) => (rule.verdict, format!("the rule {}", rule.source)),
            None if self.hooked.contains(&call.tool_call_id) => (RuleVerdict::Ask, "a hook".into()),
            None => (RuleVerdict::Allow, capability),
        }
    }

    /// The response to the request with this id, unless the parent must be asked first.
    pub fn decide(&mut self, id: &Value, request: Permission) -> (Option<Value>, Vec<Event>) {
        let Permission { tool_call, options } = request;
        let response = |wanted: &str| {
            let option = ["once", "always"].iter().find_map(|when| {
                options.iter().find(|option| option.kind == format!("{wanted}_{when}"))
            });
            let outcome = option.map_or(
                json!({"outcome": "cancelled"}),
                |option| json!({"outcome": "selected", "optionId": option.option_id}),
            );
            json!({"jsonrpc": "2.0", "id": id, "result": {"outcome": outcome}})
        };
        let known = self.calls.len();
        let at = self.merge(tool_call);
        let call = &self.calls[at].0;
        let (verdict, why) = self.judge(call);
        let misplaced = self.misplaced(call);
        let title = call.title.as_deref().unwrap_or_default();
        let note = |verb| Some(Event::Note { text: format!("{verb} for {why}: {title}") });
        let (response, event) = match verdict {
            RuleVerdict::Allow if self.capability() == Capability::All => {
                (Some(response("allow")), None)
            }
            RuleVerdict::Allow => (Some(response("allow")), note("allowed")),
            RuleVerdict::Deny => (Some(response("reject")), note("refused")),
            RuleVerdict::Ask => {
                let deed = calls::describe(call, self.command(call));
                (None, Some(approval::ask(&deed, &why, response("allow"), response("reject"))))
            }
        };
        // A request need not be about a call that will ever end.
        let mut events = if self.calls.len() > known {
            self.calls.pop();
            Vec::new()
        } else {
            self.announce(at)
        };
        events.extend(event.into_iter().chain(misplaced));
        (response, events)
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
            let rules = Rules::default();
            let mut updates = Updates::new(&profile, &rules, "/".as_ref());
            let (response, _) = updates.decide(&json!(1), serde_json::from_value(request).unwrap());
            response.unwrap()["result"]["outcome"]["optionId"] == "allow_once"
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
