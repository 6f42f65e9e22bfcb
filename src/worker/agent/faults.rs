//! The class of an error that an agent or its provider reports, which they do only as text.
//! pi-bg's own failures are given their class where they arise, and never come here.

use std::time::Duration;

use fancy_regex::Regex;

use crate::job::FailureClass::{self, NoCredit, NoKey, Permanent, Transient, UsageLimit};
use crate::job::{Failure, Millis};
use crate::sys;
use crate::text::duration;

const MAX_BACKOFF: Duration = Duration::from_secs(180);

/// No wait helps with these, whatever status comes with them.
const OUT_OF_CREDIT: &[&str] = &[
    "insufficient_quota",
    "insufficient credit",
    "insufficient balance",
    "credit balance",
    "available balance",
    "out of budget",
    "exceeded your current quota",
];

const USAGE_LIMIT: &[&str] = &[
    "usage limit",
    "usage_limit",
    "usagelimit",
    "reached your monthly",
    "reached today's",
    "allowance reached",
];

/// What pi and providers say, with no status, about a call that is wrong in itself.
const WRONG_CALL: &[&str] = &[
    "api key",
    "authentication",
    "unauthorized",
    "billing",
    "context length",
    "context window",
    "is too long",
    "validation error",
    "validationexception",
    "accessdenied",
    "access denied",
    "refusal",
    "refused to",
    "model refused",
    "safety",
    "prohibited_content",
    "recitation",
    "content_filter",
    "no model",
    "\" not found",
    "unknown option",
    "unknown provider",
    "ambiguous",
    "failed to load extension",
    "does not exist",
    "cannot be mixed",
];

pub fn reported(message: impl Into<String>) -> Failure {
    let message = message.into();
    Failure { class: class(&message, None, sys::now()), message }
}

/// For an agent that reports the provider's HTTP status apart from its words.
pub fn reported_with(status: u16, words: &str) -> Failure {
    Failure { class: class(words, Some(status), sys::now()), message: format!("{status}: {words}") }
}

fn class(message: &str, known_status: Option<u16>, now: Millis) -> FailureClass {
    let text = message[..message.floor_char_boundary(4000)].to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    match known_status.or_else(|| status(&text)) {
        Some(402) if says(&["in_flight", "in-flight", "in flight"]) => Transient,
        // Google words its limit for each minute like a spent quota.
        Some(429) if says(&["retry in", "retrydelay"]) => Transient,
        _ if says(OUT_OF_CREDIT) => NoCredit,
        Some(402) => NoCredit,
        _ if says(USAGE_LIMIT) && reset_time(&text, now).is_some() => {
            UsageLimit { resets_at: reset_time(&text, now) }
        }
        _ if says(USAGE_LIMIT) => UsageLimit { resets_at: None },
        Some(408 | 409 | 425 | 429 | 500..) => Transient,
        Some(_) => Permanent,
        None if says(&["no api key"]) => NoKey,
        None if says(WRONG_CALL) => Permanent,
        // Networks fail in more ways than can be listed, and a needless retry costs little.
        None => Transient,
    }
}

/// As in pi's "Try again in ~42 min.", or in Unix seconds after `"resets_at":` or "limit reached|".
fn reset_time(text: &str, now: Millis) -> Option<Millis> {
    let stamp =
        ["\"resets_at\":", "limit reached|"].iter().find_map(|before| text.split_once(before));
    if let Some(seconds) =
        stamp.and_then(|(_, rest)| rest.trim_start().get(..10)?.parse::<Millis>().ok())
    {
        return Some(seconds * 1000);
    }
    let wait = text.split_once("try again in ")?.1.split(['.', ',']).next()?;
    let wait = duration::parse(wait.trim_start_matches('~')).ok()?;
    Some(now + wait.as_millis() as Millis)
}

/// The HTTP status, from where the providers' libraries put it. A port or a count is none.
fn status(text: &str) -> Option<u16> {
    let places = r#"(?:^|^[\w ]*error:? \(?|\b(?:api|last) error: |\bstatus(?: code)?:? |\bhttp |"code": ?)([45]\d\d)\b"#;
    let found = Regex::new(places).expect("the pattern is valid").captures(text).ok()??;
    found[1].parse().ok()
}

/// The pause before a resume: `first`, doubled for each earlier one.
pub fn backoff(first: Duration, earlier_resumes: u32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(earlier_resumes)).min(MAX_BACKOFF)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_are_told_apart() {
        let transient = [
            r#"429: {"message":"Rate limit reached; see billing for a higher one"}"#,
            "503 Service Unavailable",
            r#"402: {"message":"insufficient credits","reason":"in_flight_budget_exhausted"}"#,
            "402 This request would exceed your credits given your in-flight requests",
            "Connection error.: connect ECONNREFUSED 10.0.0.1:443",
            r#"{"error":{"code": 500,"message":"API key service is down"}}"#,
            "terminated",
            "Upstream request took too long",
            "Error: retried 5 times. Last error: 500 the api key service is down",
            "429 You exceeded your current quota. Please retry in 30s",
        ];
        let permanent = [
            r#"400: {"message":"timeout must be under 500"}"#,
            "OpenAI API error (401): Incorrect API key",
            "Request failed with status code 403",
            "Validation error: The provided model identifier is invalid",
            "AccessDeniedException: You don't have access to the model",
            "Provider stopped with: refusal",
            "Provider finish_reason: SAFETY",
            "Internal error: API Error: 400 bad",
            "Error: Model \"nope\" not found. Use --list-models",
        ];
        for (messages, fault) in [(&transient[..], Transient), (&permanent, Permanent)] {
            messages
                .iter()
                .for_each(|message| assert_eq!(class(message, None, 0), fault, "{message}"));
        }
        for message in
            [r#"402: {"message":"Insufficient credits"}"#, r#"429: {"code":"insufficient_quota"}"#]
        {
            assert_eq!(class(message, None, 0), NoCredit);
        }
        let reached = r#"429: {"type":"usage_limit_reached","resets_at":1800000000}"#;
        assert_eq!(class(reached, None, 0), UsageLimit { resets_at: Some(1_800_000_000_000) });
        assert_eq!(class("No API key found for openrouter.", None, 0), NoKey);
        let limit = "You have hit your ChatGPT usage limit (plus plan). Try again in ~42 min.";
        assert_eq!(class(limit, None, 1000), UsageLimit { resets_at: Some(2_521_000) });
    }

    #[test]
    fn the_backoff_doubles_up_to_its_cap() {
        let pauses = [0, 1, 2, 3, 99].map(|n| backoff(Duration::from_secs(30), n).as_secs());
        assert_eq!(pauses, [30, 60, 120, 180, 180]);
    }
}
