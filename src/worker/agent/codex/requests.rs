//! Answers codex's requests for approval, by the agent's capability and the person's rules.

use serde_json::{Value, json};

use super::Client;
use super::wire::{Outgoing, RpcError};
use crate::job::Capability;
use crate::permissions::codex::asks_for_server;
use crate::worker::agent::approval;
use crate::worker::agent::event::{Event, text};

impl Client<'_> {
    pub(super) fn request(&mut self, method: &str, id: Value, params: &Value) -> Vec<Event> {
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
