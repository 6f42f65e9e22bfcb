//! Noticing an agent that makes one call again and again, with one result.

use std::time::Duration;

use tokio::time::Instant;

use super::event::{Event, fingerprint};

/// How many times in a row bring the warning, and after that the stop. At five, gemini gives up
/// by itself with no word to its model.
const TOO_OFTEN: u32 = 4;

/// A quick model can go on for a while before the warning reaches it.
const TOO_OFTEN_UNWARNED: u32 = 30;

/// A call that takes this long counts as a pause, and polling with pauses is allowed.
const LONG_CALL: Duration = Duration::from_secs(10);

/// A call with one of these words is meant to pause, so a shorter pause is enough for it.
const PAUSING_WORDS: [&str; 4] = ["sleep", "wait", "watch", "poll"];
const SHORT_PAUSE: Duration = Duration::from_millis(100);

pub const WARNING: &str = "\
[pi-bg] You keep repeating the same call, and it keeps giving the same result. If you go on, this \
job is stopped. Try another way, or answer now with what you found and what stops you. If you are \
waiting for something to change, sleep between your looks.";

#[derive(Debug, PartialEq)]
pub enum RepeatRuling {
    Warn,
    Stop(String),
}

#[derive(Default)]
pub struct Repeats {
    round: Option<Round>,
    /// The last round's fingerprint, and how often in a row it has come.
    last: u64,
    times: u32,
    /// The fingerprint that it has been warned of, and the message that did so until that is heard.
    warned_of: Option<u64>,
    pub unheard_warning: Option<u64>,
}

/// Calls that run at the same time, which count as one.
struct Round {
    began: Instant,
    name: String,
    running: usize,
    means_to_pause: bool,
    /// A sum, since the calls may end in any order.
    fingerprint: u64,
}

impl Repeats {
    pub fn notice(&mut self, event: &Event, now: Instant) -> Option<RepeatRuling> {
        match event {
            Event::ToolStart { name, summary, input, .. } => {
                let round = self.round.get_or_insert_with(|| Round {
                    began: now,
                    name: name.clone(),
                    running: 0,
                    means_to_pause: false,
                    fingerprint: 0,
                });
                let call = format!("{name} {summary}").to_lowercase();
                round.means_to_pause |= PAUSING_WORDS.iter().any(|word| call.contains(word));
                round.fingerprint = round.fingerprint.wrapping_add(fingerprint((call, input)));
                round.running += 1;
            }
            Event::ToolEnd { result, .. } => {
                let round = self.round.as_mut()?;
                round.fingerprint = round.fingerprint.wrapping_add(*result);
                round.running -= 1;
                let round = self.round.take_if(|round| round.running == 0)?;
                return self.rule(round, now);
            }
            Event::Heard { id } if self.unheard_warning == Some(*id) => {
                self.unheard_warning = None;
                self.times = 0;
            }
            // A call that has not ended by now never will.
            Event::Asking => self.round = None,
            _ => {}
        }
        None
    }

    fn rule(&mut self, round: Round, now: Instant) -> Option<RepeatRuling> {
        let is_pause =
            now - round.began >= if round.means_to_pause { SHORT_PAUSE } else { LONG_CALL };
        let is_repeat = round.fingerprint == self.last && !is_pause;
        self.times = if is_repeat { self.times + 1 } else { 1 };
        self.last = round.fingerprint;
        let most = if self.unheard_warning.is_some() { TOO_OFTEN_UNWARNED } else { TOO_OFTEN };
        if self.times < most {
            return None;
        }
        if self.warned_of.replace(self.last) != Some(self.last) {
            return Some(RepeatRuling::Warn);
        }
        let name = round.name;
        Some(RepeatRuling::Stop(format!(
            "it was stopped for repeating the same {name} call with the same result"
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays calls, each with its result and its seconds. Returns which brought a ruling, and if a stop.
    fn play(calls: impl Iterator<Item = (&'static str, u64, u64)>) -> Vec<(usize, bool)> {
        let mut repeats = Repeats::default();
        let mut now = Instant::now();
        let mut rulings = Vec::new();
        for (number, (command, result, seconds)) in (1..=40).zip(calls) {
            let start = Event::tool_start("", "bash".into(), command.into(), &"".into());
            repeats.notice(&start, now);
            now += Duration::from_secs(seconds);
            match repeats
                .notice(&Event::tool_end("", "bash".into(), true, &result.to_string()), now)
            {
                Some(RepeatRuling::Warn) => {
                    rulings.push((number, false));
                    repeats.unheard_warning = Some(7);
                    repeats.notice(&Event::Heard { id: 7 }, now);
                }
                Some(RepeatRuling::Stop(_)) => return [rulings, vec![(number, true)]].concat(),
                None => {}
            }
        }
        rulings
    }

    #[test]
    fn one_call_with_one_result_is_warned_of_and_then_stopped() {
        for call in [("make", 1, 0), ("make", 1, 3), ("cat wait.rs", 1, 0)] {
            assert_eq!(play(std::iter::repeat(call)), [(4, false), (8, true)]);
        }
    }

    #[test]
    fn progress_and_polling_with_pauses_go_on() {
        assert_eq!(play((0..).map(|result| ("next", result, 0))), []);
        assert_eq!(play(std::iter::repeat(("sleep 1; curl x", 1, 1))), []);
        assert_eq!(play(std::iter::repeat(("./ready", 1, 30))), []);
        assert_eq!(play([("curl x", 1, 0), ("sleep 1", 0, 1)].into_iter().cycle()), []);
    }
}
