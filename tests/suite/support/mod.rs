pub mod http;
pub mod model;
pub mod pi;
mod process;
pub mod registry;
mod repo;
mod sandbox;
mod screen;
pub mod slurm;
pub mod sshd;

use std::time::{Duration, Instant};

pub use expect_test::expect;
pub use process::{Outcome, Run, Running, all_are, each_is, is_running, signal};
pub use sandbox::{RUNNERS, Sandbox, TOOLS, pi_bg};
pub use screen::Screen;
use serde_json::Value;

/// Only a failing test ever waits this long.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(began.elapsed() < WAIT_TIMEOUT, "gave up waiting until {what}");
        pause(began);
    }
}

/// Between two looks. Most start a process, so they grow rarer, and leave the cores to what is awaited.
fn pause(began: Instant) {
    let length = (began.elapsed() / 3).clamp(Duration::from_millis(10), Duration::from_millis(150));
    std::thread::sleep(length);
}

#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    eventually(what, || condition().then_some(()));
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_count(text: &str, part: &str, count: usize) {
    assert_eq!(text.matches(part).count(), count, "occurrences of {part:?} in:\n{text}");
}

/// Checks the fields that `expected` names, at any depth.
#[track_caller]
pub fn assert_fields(value: &Value, expected: Value) {
    fn cut(value: &Value, shape: &Value) -> Value {
        match shape.as_object() {
            Some(fields) => {
                fields.iter().map(|(key, shape)| (key, cut(&value[key], shape))).collect()
            }
            None => value.clone(),
        }
    }
    assert_eq!(cut(value, &expected), expected, "in {value:#}");
}
