//! Gathering an agent's result as it streams, so that however the job ends, the text is kept.
//!
//! The result is the agent's answers, followed by what it has written since the last of them.

use super::event::Message;

/// The limit on the text kept before an answer. Beyond it, the older half is dropped, and is only
/// in the transcript.
const MAX_INTERIM: usize = 256 * 1024;
const MAX_ANSWERS: usize = 4 << 20;

pub struct Answer {
    /// Where in the result the answers end.
    answers_end: usize,
    /// Where the message that is streaming begins.
    message_start: usize,
    /// Keep only the newest answer. Otherwise a reply to a late steer would displace the result.
    only_last: bool,
}

impl Answer {
    pub fn new(only_last: bool) -> Self {
        Self { answers_end: 0, message_start: 0, only_last }
    }

    pub fn stream(&mut self, result: &mut String, delta: &str) {
        if result.len() == self.message_start {
            add(result, delta);
        } else {
            result.push_str(delta);
        }
        self.bound(result);
    }

    pub fn conclude(&mut self, result: &mut String, message: &Message) {
        let text = message.text.trim();
        if message.is_answer() {
            let is_full = self.answers_end + text.len() > MAX_ANSWERS;
            result.truncate(if self.only_last || is_full { 0 } else { self.answers_end });
            add(result, text);
            self.answers_end = result.len();
        } else if !text.is_empty() {
            result.truncate(self.message_start);
            add(result, text);
        }
        self.break_off(result);
    }

    /// Whatever streams next is another message.
    pub fn break_off(&mut self, result: &mut String) {
        self.message_start = result.len();
        self.bound(result);
    }

    fn bound(&mut self, result: &mut String) {
        if result.len() - self.answers_end > MAX_INTERIM {
            let from = result.ceil_char_boundary(result.len() - MAX_INTERIM / 2);
            let gap = if self.answers_end > 0 { "\n\n…" } else { "…" };
            result.replace_range(self.answers_end..from, gap);
            self.message_start = match self.message_start.checked_sub(from) {
                Some(beyond) => self.answers_end + gap.len() + beyond,
                None => self.answers_end,
            };
        }
    }
}

fn add(result: &mut String, paragraph: &str) {
    if !result.is_empty() && !paragraph.is_empty() {
        result.push_str("\n\n");
    }
    result.push_str(paragraph);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Failure;
    use crate::worker::agent::event::Stop;

    fn play(mut answer: Answer, turns: &[(&str, Option<Stop>)]) -> String {
        let mut result = String::new();
        for (text, stop) in turns {
            text.split_inclusive(' ').for_each(|delta| answer.stream(&mut result, delta));
            if let Some(stop) = stop.clone() {
                let message = Message { text: text.to_string(), stop, usage: Default::default() };
                answer.conclude(&mut result, &message);
            }
        }
        result
    }

    #[test]
    fn answers_are_kept_and_what_led_to_them_is_not() {
        let turns = [
            ("let me look", Some(Stop::Tools)),
            ("it is 4", Some(Stop::End)),
            ("noted", Some(Stop::End)),
        ];
        assert_eq!(play(Answer::new(false), &turns), "it is 4\n\nnoted");
        assert_eq!(play(Answer::new(true), &turns), "noted");
    }

    #[test]
    fn short_of_an_answer_all_text_is_kept() {
        let turns = [
            ("a b", Some(Stop::Tools)),
            ("", Some(Stop::Error(Failure::transient("500")))),
            ("c d", None),
        ];
        assert_eq!(play(Answer::new(false), &turns), "a b\n\nc d");
    }

    #[test]
    fn endless_work_is_bounded_and_a_long_answer_is_whole() {
        let long = "wörd ".repeat(200_000);
        let work = [("first", Some(Stop::End)), (&long, Some(Stop::Tools)), (&long, None)];
        let result = play(Answer::new(false), &work);
        assert!(result.starts_with("first\n\n…") && result.len() < MAX_INTERIM + 10);
        assert_eq!(play(Answer::new(false), &[(&long, Some(Stop::End))]), long.trim());
    }
}
