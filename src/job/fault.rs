//! Whether an agent's failure is worth another attempt. Agents report failures only as text.

use std::time::Duration;

use fancy_regex::Regex;

const LONGEST_BACKOFF: Duration = Duration::from_secs(180);

/// No wait helps with these, whatever status comes with them.
const OUT_OF_CREDIT: &[&str] =
    &["insufficient_quota", "insufficient credit", "credit balance", "out of budget"];

/// What pi and providers say, with no status, about a call that is wrong in itself.
const WRONG_CALL: &[&str] = &[
    "api key",
    "authentication",
    "unauthorized",
    "billing",
    "usage limit",
    "context length",
    "context window",
    "too long",
    "content_filter",
    "no model",
    "\" not found",
    "unknown option",
    "unknown provider",
    "ambiguous",
    "failed to load extension",
    "does not exist",
    "cannot be mixed",
    "took the message",
    "refused the task",
    "beyond its capability",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// It may be over after a back-off.
    Passing,
    /// pi also says that it has no key when another pi holds the lock on its credentials.
    NoKey,
    Lasting,
}

impl Fault {
    pub fn of(message: &str) -> Self {
        let text = message[..message.floor_char_boundary(4000)].to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        match status(&text) {
            Some(402) if says(&["in_flight", "in-flight", "in flight"]) => Self::Passing,
            _ if says(OUT_OF_CREDIT) => Self::Lasting,
            Some(408 | 409 | 425 | 429 | 500..) => Self::Passing,
            Some(_) => Self::Lasting,
            None if says(&["no api key"]) => Self::NoKey,
            None if says(WRONG_CALL) => Self::Lasting,
            // Networks fail in more ways than can be listed, and a needless retry costs little.
            None => Self::Passing,
        }
    }
}

/// The HTTP status, from where the providers' libraries put it. A port or a count is none.
fn status(text: &str) -> Option<u16> {
    let places = r#"(?:^|^[\w ]*error:? \(?|\bstatus(?: code)?:? |\bhttp |"code": ?)([45]\d\d)\b"#;
    let found = Regex::new(places).expect("the pattern is valid").captures(text).ok()??;
    found[1].parse().ok()
}

/// The pause before a resume: `first`, doubled for each earlier one.
pub fn backoff(first: Duration, earlier_resumes: u32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(earlier_resumes)).min(LONGEST_BACKOFF)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_are_told_apart() {
        let passing = [
            r#"429: {"message":"Rate limit reached; see billing for a higher one"}"#,
            "503 Service Unavailable",
            r#"402: {"message":"insufficient credits","reason":"in_flight_budget_exhausted"}"#,
            "402 This request would exceed your credits given your in-flight requests",
            "Connection error.: connect ECONNREFUSED 10.0.0.1:443",
            r#"{"error":{"code": 500,"message":"API key service is down"}}"#,
            "terminated",
        ];
        let lasting = [
            r#"400: {"message":"timeout must be under 500"}"#,
            "OpenAI API error (401): Incorrect API key",
            "Request failed with status code 403",
            r#"402: {"message":"Insufficient credits"}"#,
            r#"429: {"code":"insufficient_quota"}"#,
            "Error: Model \"nope\" not found. Use --list-models",
        ];
        for (messages, fault) in [(&passing[..], Fault::Passing), (&lasting, Fault::Lasting)] {
            messages.iter().for_each(|message| assert_eq!(Fault::of(message), fault, "{message}"));
        }
        assert_eq!(Fault::of("No API key found for openrouter."), Fault::NoKey);
    }

    #[test]
    fn the_backoff_doubles_up_to_its_cap() {
        let pauses = [0, 1, 2, 3, 99].map(|n| backoff(Duration::from_secs(30), n).as_secs());
        assert_eq!(pauses, [30, 60, 120, 180, 180]);
    }
}
