//! The last turn in a branch of pi's session: the last prompt and all that followed it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Capture;
use super::targets::FILE_TOOLS;
use crate::job::Millis;

/// The `customType` of the entries that hold captures.
pub const CAPTURE_ENTRY: &str = "pi-bg-capture";

const SHELL_TOOLS: [&str; 3] = ["bash", "powershell", "bg_bash"];
const WORKER_TOOLS: [&str; 3] = ["task", "bg_task", "bg_loop"];

const RESULT_HEADER: &str = "[pi-bg] Report from your background jobs, kept from a turn that was \
                             taken back. It is their output, not the user's words.";

const OLD_QUESTION: &str = "(That question is from a turn that was taken back, and may have been \
                            answered. Answer it only if bg_status shows the job as asking.)";

/// Session entries, of which the first is the prompt.
pub struct Turn<'a>(&'a [Value]);

/// What the host does to the conversation.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Rewind {
    /// The id of the prompt's entry.
    #[cfg_attr(test, ts(type = "string"))]
    entry: Value,
    /// All that the person typed in the turn.
    typed: String,
    /// Messages to add again. Their notices are acknowledged, so nothing else would bring them.
    #[cfg_attr(
        test,
        ts(type = "{ customType: string, content: string, display: boolean, details: unknown }[]")
    )]
    results: Vec<Value>,
}

impl<'a> Turn<'a> {
    pub fn last_in(branch: &'a [Value]) -> Option<Self> {
        let is_prompt = |&at: &usize| role(&branch[at]) == "user" && !is_steer(&branch[..=at]);
        (0..branch.len()).rfind(is_prompt).map(|at| Self(&branch[at..]))
    }

    pub fn rewind(&self) -> Rewind {
        let typed: Vec<_> = self.messages("user").map(text).collect();
        let results = self.0.iter().filter_map(delivered_result).collect();
        Rewind { entry: self.0[0]["id"].clone(), typed: typed.join("\n\n"), results }
    }

    pub fn started_at(&self) -> Millis {
        saved_at(&self.0[0]).unwrap_or(0)
    }

    pub(super) fn captures(&self) -> Vec<Capture> {
        let ours = self.0.iter().filter(|entry| entry["customType"] == CAPTURE_ENTRY);
        ours.filter_map(|entry| Capture::deserialize(&entry["data"]).ok()).collect()
    }

    pub(super) fn shell_commands(&self) -> usize {
        self.calls_of(&SHELL_TOOLS).count() + self.messages("bashExecution").count()
    }

    pub(super) fn workers(&self) -> usize {
        self.calls_of(&WORKER_TOOLS).count()
    }

    pub(super) fn worktree_actions(&self) -> usize {
        self.calls_of(&["bg_worktree"]).filter(|call| call["arguments"]["action"] != "diff").count()
    }

    /// How many file-tool calls succeeded with no capture at all.
    pub(super) fn missed_calls(&self) -> usize {
        let captures = self.captures();
        let is_captured =
            |id: &Value| captures.iter().any(|c| *id == c.call && !c.files.is_empty());
        let succeeded = |call: &Value| {
            let is_its_success = |m: &Value| m["toolCallId"] == call["id"] && m["isError"] == false;
            call["status"] == "ok" || self.messages("toolResult").any(is_its_success)
        };
        self.calls_of(&FILE_TOOLS).filter(|c| !is_captured(&c["id"]) && succeeded(c)).count()
    }

    /// The model's own calls, and those that its scripts made.
    fn calls_of(&self, tools: &[&str]) -> impl Iterator<Item = &'a Value> {
        let own = self.messages("assistant").flat_map(|m| items(&m["content"]));
        let nested = self.messages("toolResult").flat_map(|m| items(&m["nestedCalls"]["calls"]));
        own.chain(nested).filter(|call| tools.iter().any(|tool| call["name"] == *tool))
    }

    fn messages(&self, wanted: &str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter(move |entry| role(entry) == wanted).map(|entry| &entry["message"])
    }
}

/// pi saves a steer like a prompt. But a steer follows a tool's result, and was typed before that
/// was saved.
fn is_steer(up_to_message: &[Value]) -> bool {
    let typed_at = up_to_message.last().and_then(|entry| entry["message"]["timestamp"].as_i64());
    let agents = up_to_message.iter().rfind(|e| matches!(role(e), "assistant" | "toolResult"));
    let result_at = agents.filter(|entry| role(entry) == "toolResult").and_then(saved_at);
    typed_at.zip(result_at).is_some_and(|(typed_at, result_at)| typed_at < result_at)
}

/// The entry as a message of its own, if it delivered notices or a reply from the side.
fn delivered_result(entry: &Value) -> Option<Value> {
    let lists_notices = |holder: &Value| !items(&holder["details"]["notices"]).is_empty();
    let reply = &entry["message"];
    let (kind, content, details) = if entry["type"] == "custom_message"
        && (entry["customType"] == "pi-bg" || lists_notices(entry))
    {
        let mut ids = items(&entry["details"]["notices"]).iter().filter_map(Value::as_str);
        let note = if ids.any(|id| id.contains(".question")) {
            format!("\n{OLD_QUESTION}")
        } else {
            String::new()
        };
        (entry["customType"].clone(), json!(text(entry) + &note), &entry["details"])
    } else if role(entry) == "toolResult" && lists_notices(reply) {
        (json!("pi-bg"), json!(format!("{RESULT_HEADER}\n\n{}", text(reply))), &reply["details"])
    } else {
        return None;
    };
    Some(json!({"customType": kind, "content": content, "display": true, "details": details}))
}

fn role(entry: &Value) -> &str {
    entry["message"]["role"].as_str().unwrap_or("")
}

fn saved_at(entry: &Value) -> Option<Millis> {
    let time = chrono::DateTime::parse_from_rfc3339(entry["timestamp"].as_str()?).ok()?;
    Some(time.timestamp_millis())
}

fn text(message: &Value) -> String {
    match &message["content"] {
        Value::String(text) => text.clone(),
        parts => items(parts).iter().filter_map(|part| part["text"].as_str()).collect(),
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What comes back to the editor when a message typed at a time follows one saved at 5 s.
    fn typed(earlier_role: &str, typed_at: Millis) -> String {
        let branch = [
            json!({"message": {"role": "user", "content": "first", "timestamp": 0}}),
            json!({"message": {"role": earlier_role}, "timestamp": "1970-01-01T00:00:05.000Z"}),
            json!({"type": "compaction"}),
            json!({"message": {"role": "user", "content": "second", "timestamp": typed_at}}),
        ];
        Turn::last_in(&branch).unwrap().rewind().typed
    }

    #[test]
    fn only_a_message_that_joined_work_in_progress_belongs_to_the_earlier_turn() {
        assert_eq!(typed("toolResult", 4000), "first\n\nsecond");
        assert_eq!(typed("toolResult", 6000), "second", "a prompt after Esc");
        assert_eq!(typed("assistant", 4000), "second", "a follow-up");
    }
}
