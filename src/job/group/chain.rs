//! Passing an answer on to the next task of a chain.

use crate::job::Progress;
use crate::job::agent::schema;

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
