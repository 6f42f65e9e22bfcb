//! A group: a job that runs other jobs, in the order of their `after` edges.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Name, Plan, Progress, Status, name, schema};

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    /// Each comes behind those that it names.
    pub members: Vec<Member>,
    /// Whether each member gets a worktree with the work of those before it, and its own work is
    /// gathered in the group's directory.
    pub combines: bool,
    /// The files that the group was read from, or writes to. They are no part of its work.
    pub own_files: Vec<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub after: Vec<String>,
    pub plan: Plan,
    /// Whether it is given the answers of those before it, and runs even if some have failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gathers: bool,
}

impl Member {
    pub fn slug(&self, group: &Plan) -> String {
        name::slug(&format!("{}-{}", group.slug, self.name))
    }
}

/// How far a member has come, in its group's record.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MemberState {
    pub name: String,
    pub job: Option<Name>,
    pub status: Status,
    pub error: Option<String>,
}

impl MemberState {
    /// A member is also queued while its job waits for a slot.
    pub fn is_unlaunched(&self) -> bool {
        self.status == Status::Queued && self.job.is_none()
    }
}

pub const PLACEHOLDERS: [&str; 2] = ["{previous}", "{previous_json}"];

/// A chain's prompt with the last answer in it. The answer's own text is never searched.
pub fn fill(prompt: &str, previous: &Progress) -> String {
    let answer = previous.result.as_deref().unwrap_or_default();
    let json =
        previous.result_json.clone().or(schema::json_in(answer).ok()).unwrap_or(answer.into());
    let pieces = prompt
        .split(PLACEHOLDERS[0])
        .map(|piece| piece.replace(PLACEHOLDERS[1], &json.to_string()));
    pieces.collect::<Vec<_>>().join(answer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_put_in_as_text_or_as_json() {
        let answer = |text: &str| Progress { result: Some(text.into()), ..Progress::default() };
        let both = "{previous}|{previous_json}";
        assert_eq!(fill(both, &answer("{previous_json}")), r#"{previous_json}|"{previous_json}""#);
        assert_eq!(fill("{previous_json}", &answer("```json\n[1, 2]\n```")), "[1,2]");
    }
}
