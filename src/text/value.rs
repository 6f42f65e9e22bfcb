//! Reading one value as people and models write it: as JSON, as YAML, or as plain text.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::error::{Error, Result};

pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned())
}

pub fn invalid(value: &Value, what: &str, hint: &str) -> Error {
    Error::refused(format!("{:?} is not {what}", text(value))).hint(hint)
}

pub fn duration(value: &Value) -> Result<Duration> {
    super::duration::parse(&text(value))
}

pub fn switch(value: &Value) -> Result<bool> {
    match text(value).to_lowercase().as_str() {
        "1" | "true" | "on" | "yes" => Ok(true),
        "0" | "false" | "off" | "no" => Ok(false),
        _ => Err(invalid(value, "on or off", "give true or false, 1 or 0")),
    }
}

pub fn whole<T: FromStr>(value: &Value) -> Result<T> {
    text(value).parse().map_err(|_| invalid(value, "a whole number", "give one such as 2"))
}

/// A list, or a string with commas.
pub fn names(value: &Value) -> Result<Vec<String>> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let texts: Option<Vec<_>> = items.iter().map(Value::as_str).collect();
    let not_names = || invalid(value, "a list of names", r#"give ["a", "b"] or "a, b""#);
    texts.map(split).ok_or_else(not_names)
}

/// Names given one by one, or with commas between them.
fn split(given: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let split = |text: &str| text.split(',').map(|name| name.trim().to_owned()).collect::<Vec<_>>();
    given.into_iter().flat_map(|text| split(text.as_ref())).filter(|n| !n.is_empty()).collect()
}

/// A list of strings, one string, or null. A null in the list is an empty string.
pub fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let text = |item| match item {
        Value::String(text) => Ok(text),
        Value::Null => Ok(String::new()),
        other => Err(serde::de::Error::custom(format!("expected a string, not {other}"))),
    };
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(Vec::new()),
        Value::Array(items) => items.into_iter().map(text).collect(),
        one => Ok(vec![text(one)?]),
    }
}

/// Models often send an empty string for an option that they do not mean.
pub fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

/// Undoes the second JSON encoding that some models give a text. This applies only to a text that
/// is one whole JSON string with an escape in it, since a bare `\n` may be meant literally.
pub fn decoded(text: String) -> String {
    if text.contains('\\') { serde_json::from_str(&text).unwrap_or(text) } else { text }
}

/// `max_turns`, `maxTurns` and `max-turns` are one key.
pub fn plain(key: &str) -> String {
    key.to_lowercase().replace(['_', '-'], "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_text_that_is_clearly_encoded_twice_is_decoded() {
        assert_eq!(decoded(r#""say \"hi\"\nnow""#.into()), "say \"hi\"\nnow");
        for text in [r"open C:\new\table", r#""a quotation""#, r#"print "a\n" and "b""#] {
            assert_eq!(decoded(text.into()), text);
        }
    }
}
