//! How a loop's agent says that it cannot do the task, or that a check is wrong.

use crate::job::Progress;
use crate::text::one_line;

/// Begins a line of the agent's answer. It works on every backend, while only pi has the tool.
pub const MARKER: &str = "GIVE UP:";

pub fn reason(agent: &Progress) -> Option<String> {
    let reason = agent.gave_up.as_deref().or_else(|| in_answer(agent.result.as_deref()?))?;
    Some(one_line(reason, 600))
}

fn in_answer(answer: &str) -> Option<&str> {
    let is_markup = |c: char| "*_#` \t".contains(c);
    let (at, _) = answer.match_indices(MARKER).find(|(at, _)| {
        answer[..*at].rsplit('\n').next().unwrap_or_default().chars().all(is_markup)
    })?;
    let reason = answer[at + MARKER.len()..].trim_start_matches(['*', '_']).trim();
    Some(if reason.is_empty() { "it gave no reason" } else { reason })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_begins_with_the_marker_gives_up() {
        let answers =
            ["I tried.\n**GIVE UP:** the test\nis wrong", "I need not say GIVE UP: fixed"];
        assert_eq!(answers.map(in_answer), [Some("the test\nis wrong"), None]);
    }
}
