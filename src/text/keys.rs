//! The keys of the files that people write. `maxCost`, `max_cost` and `max-cost` are one key.

use serde_json::{Map, Value};

use super::value::plain;
use crate::error::{Error, Result};

/// A key with this many letters is still recognised with two mistakes, or with a word added.
const LONG: usize = 7;

/// JSON has no comments, so people write keys such as `$schema`, `_note` and `//`.
pub fn is_comment(key: &str) -> bool {
    key.starts_with(['$', '_', '/'])
}

/// The known key that this one is a spelling of.
pub fn find<'a>(key: &str, known: &[&'a str]) -> Option<&'a str> {
    if is_comment(key) {
        return None;
    }
    let key = plain(key.trim());
    known.iter().copied().find(|known| plain(known) == key)
}

/// The known key that this unknown one is most likely a misspelling of.
pub fn meant<'a>(key: &str, known: &[&'a str]) -> Option<&'a str> {
    if is_comment(key) {
        return None;
    }
    let key = plain(key.trim());
    let mistakes = |known: &'a str| {
        let letters = plain(known);
        let count = strsim::damerau_levenshtein(&letters, &key);
        let is_near = match letters.len() {
            ..LONG => count <= 1,
            _ => count <= 2 || key.starts_with(&letters),
        };
        is_near.then_some((count, known))
    };
    known.iter().copied().filter_map(mistakes).min_by_key(|pair| pair.0).map(|pair| pair.1)
}

/// Whether a name is another with one mistake.
pub fn is_typo(name: &str, of: &str) -> bool {
    !is_comment(name) && strsim::damerau_levenshtein(&plain(name), &plain(of)) == 1
}

/// The fields with each known key spelt as in `known`, and without comments. Unknown keys stay as
/// they are. Two spellings of one key must agree.
pub fn respell(fields: Map<String, Value>, known: &[&str]) -> Result<Map<String, Value>> {
    let mut respelt = Map::new();
    for (key, value) in fields.into_iter().filter(|(key, _)| !is_comment(key)) {
        let key = find(&key, known).map_or(key, String::from);
        if respelt.get(&key).is_some_and(|earlier| *earlier != value) {
            return Err(Error::refused(format!("`{key}` is given twice, with different values"))
                .hint("keep one; case, `_` and `-` make no difference to a key"));
        }
        respelt.insert(key, value);
    }
    Ok(respelt)
}

/// Like `respell`, where an unknown key is an error.
pub fn only(fields: Map<String, Value>, known: &[&str]) -> Result<Map<String, Value>> {
    let fields = respell(fields, known)?;
    match fields.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(unknown(key, known)),
        None => Ok(fields),
    }
}

/// Refuses an unknown key that looks like a misspelt limit, since ignoring it would lift that
/// limit.
pub fn check_is_no_limit(key: &str, limits: &[&str]) -> Result<()> {
    if meant(key, limits).is_some() || !is_comment(key) && plain(key).starts_with("max") {
        return Err(unknown(key, limits));
    }
    Ok(())
}

/// The refusal of a key that is not among `known`.
pub fn unknown(key: &str, known: &[&str]) -> Error {
    let hint = match meant(key, known) {
        Some(meant) => format!("did you mean `{meant}`? A key that starts with `_` is a comment"),
        None => format!("there are: {}", known.join(", ")),
    };
    Error::refused(format!("there is no key `{key}`")).hint(hint)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const KNOWN: &[&str] = &["max_cost", "after", "capability", "timeoutMs"];

    fn fields(json: Value) -> Map<String, Value> {
        serde_json::from_value(json).unwrap()
    }

    #[test]
    fn every_spelling_is_one_key_and_a_comment_is_none() {
        for key in ["maxCost", "max_cost", "max-cost", "MAX_COST"] {
            assert_eq!(find(key, KNOWN), Some("max_cost"));
        }
        assert_eq!((find("_max_cost", KNOWN), meant("_max_cost", KNOWN)), (None, None));
        let given = fields(json!({"maxCost": 1, "max-cost": 1, "//": "why", "other": 2}));
        assert_eq!(respell(given, KNOWN).unwrap(), fields(json!({"max_cost": 1, "other": 2})));
        assert!(respell(fields(json!({"maxCost": 1, "max_cost": 2})), KNOWN).is_err());
    }

    #[test]
    fn a_misspelling_is_traced_to_its_key() {
        let near = ["afer", "capabilty", "max_cost_usd", "timeout"].map(|key| meant(key, KNOWN));
        assert_eq!(near, ["after", "capability", "max_cost", "timeoutMs"].map(Some));
        assert_eq!(["color", "author", "capabilities"].map(|key| meant(key, KNOWN)), [None; 3]);
        let refusal = only(fields(json!({"afer": []})), KNOWN).unwrap_err();
        assert_eq!(refusal.to_string(), "there is no key `afer`");
    }
}
