//! Durations as people type and read them.

use std::time::Duration;

use crate::error::{Error, Result};

/// Far beyond any use, and small enough that adding it to a clock never overflows.
const MAX: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Reads `90`, `0.5`, `90s`, `5m` or `1h30m`.
pub fn parse(text: &str) -> Result<Duration> {
    match text.trim().parse() {
        Ok(seconds) => from_seconds(seconds),
        Err(_) => humantime::parse_duration(text).map(|d| d.min(MAX)).map_err(|_| bad(text)),
    }
}

pub fn from_seconds(seconds: f64) -> Result<Duration> {
    if seconds >= 0.0 && seconds.is_finite() {
        Ok(Duration::from_secs_f64(seconds.min(MAX.as_secs_f64())))
    } else {
        Err(bad(&seconds.to_string()))
    }
}

fn bad(text: &str) -> Error {
    Error::refused(format!("{text:?} is not a duration"))
        .hint("give seconds or units, such as 90, 0.5, 90s, 5m or 1h30m")
}

/// The two largest units: `0.3s`, `42s`, `2m05s`, `1h30m`, `3d04h`.
pub fn show(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{}s", (duration.as_millis() / 100) as f64 / 10.0),
        s @ 10..60 => format!("{s}s"),
        s @ 60..3600 => format!("{}m{:02}s", s / 60, s % 60),
        s @ 3600..86400 => format!("{}h{:02}m", s / 3600, s / 60 % 60),
        s => format!("{}d{:02}h", s / 86400, s / 3600 % 24),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_seconds_and_units() {
        for (text, millis) in
            [("90", 90_000), ("0.5", 500), ("90s", 90_000), ("1h30m", 5_400_000), ("1.5m", 90_000)]
        {
            assert_eq!(parse(text).unwrap().as_millis(), millis, "{text}");
        }
        assert_eq!(parse("1e300").unwrap(), MAX);
    }

    #[test]
    fn refuses_what_is_no_duration() {
        for text in ["", "soon", "-1", "NaN", "inf", "5 parsecs"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn shows_two_units() {
        let shown = [340, 3_000, 42_900, 125_000, 5_400_000, 273_600_000]
            .map(|millis| show(Duration::from_millis(millis)));
        assert_eq!(shown, ["0.3s", "3s", "42s", "2m05s", "1h30m", "3d04h"]);
    }
}
