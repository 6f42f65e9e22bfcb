//! Holding an agent's answer to a JSON Schema.

use serde_json::Value;

use crate::error::{Error, Result};
use crate::text::one_line;

const MAX_BYTES: usize = 256 * 1024;
const MAX_COMPLAINTS: usize = 10;

pub fn check(schema: &Value) -> Result<()> {
    if schema.to_string().len() > MAX_BYTES {
        return Err(Error::refused("the output schema is over the limit of 256 KiB")
            .hint("describe only the answer's main shape"));
    }
    jsonschema::validator_for(schema).map(drop).map_err(|cause| {
        Error::refused(format!("the output schema is not valid: {cause}"))
            .hint(r#"give a JSON Schema with no outside references, such as {"type": "object"}"#)
    })
}

/// The JSON in an answer: all of it, or else the last fenced block that parses.
pub fn json_in(answer: &str) -> Result<Value, String> {
    serde_json::from_str(answer).or_else(|cause| {
        // From each fence, so that backticks inside a JSON string do not end the block.
        let mut blocks = answer.rmatch_indices("```").filter_map(|(at, _)| {
            let body = answer[at + 3..].trim_start_matches(|c: char| c.is_ascii_alphabetic());
            let mut values = serde_json::Deserializer::from_str(body).into_iter::<Value>();
            let value = values.next()?.ok()?;
            body[values.byte_offset()..].trim_start().starts_with("```").then_some(value)
        });
        blocks.next().ok_or_else(|| format!("the answer is not JSON: {cause}"))
    })
}

/// The answer's JSON if it fits, and otherwise what is wrong with it.
pub fn validate(schema: &Value, answer: &str) -> Result<Value, String> {
    let value = json_in(answer)?;
    let validator = jsonschema::validator_for(schema).map_err(|cause| cause.to_string())?;
    let describe = |error: jsonschema::ValidationError| match error.instance_path().as_str() {
        "" => one_line(&error.masked_with("the answer").to_string(), 300),
        path => one_line(&format!("{path}: {error}"), 300),
    };
    let complaints: Vec<_> =
        validator.iter_errors(&value).take(MAX_COMPLAINTS).map(describe).collect();
    if complaints.is_empty() { Ok(value) } else { Err(complaints.join("; ")) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_is_found_bare_or_fenced() {
        for answer in [
            " {\"a\": \"```\"}\n",
            "Here:\n```json\n{\"a\": \"```\"}\n```\nDone.",
            "```\n{\"a\": 0}\n```\nOr rather:\r\n```JSON\r\n{\"a\": \"```\"}\r\n```",
        ] {
            assert_eq!(json_in(answer), Ok(json!({"a": "```"})), "{answer}");
        }
        assert!(json_in("It is {\"a\": 1}, I think").is_err());
    }

    #[test]
    fn a_mismatch_says_where() {
        let schema = json!({"required": ["n", "m"], "properties": {"n": {"type": "integer"}}});
        let complaint = validate(&schema, r#"{"n": "one"}"#).unwrap_err();
        assert!(complaint.contains("/n: \"one\" is not of type"), "{complaint}");
        assert!(complaint.contains("\"m\" is a required"), "{complaint}");
    }

    #[test]
    fn a_schema_cannot_reach_outside() {
        assert!(check(&json!({"$ref": "file:///etc/passwd"})).is_err());
        assert!(check(&json!({"type": "thing"})).is_err());
    }
}
