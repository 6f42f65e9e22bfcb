//! The tool calls that an agent has running: what the record shows of them, and when one has hung.

use std::time::Duration;

use tokio::time::Instant;

use super::event::{Event, Stop};
use crate::job::{Status, ToolCall};
use crate::settings::Switched;
use crate::sys;
use crate::text::one_line;
use crate::worker::Run;

/// A silent call counts as busy if the job's processes use at least 1/N of a core.
const BUSY_SHARE: u32 = 20;

/// CPU use is first measured after 1/N of the limit, so that a quick call is never measured.
const FIRST_LOOK: u32 = 8;

pub struct Calls {
    /// How long a call may be silent.
    limit: Option<Duration>,
    /// Oldest first.
    running: Vec<Running>,
    silent_since: Instant,
    /// When the measuring began in this silence, and how much CPU time had been used by then.
    baseline: Option<(Instant, Duration)>,
}

struct Running {
    id: u64,
    may_be_silent: bool,
    shown: ToolCall,
}

impl Calls {
    pub fn new(limit: Option<Duration>, now: Instant) -> Self {
        Self { limit, running: Vec::new(), silent_since: now, baseline: None }
    }

    pub fn notice(&mut self, event: &Event, now: Instant) {
        match event {
            &Event::ToolStart { id, may_be_silent, ref name, ref summary, .. } => {
                let text = one_line(&format!("{name} {summary}"), 200);
                let shown = ToolCall { text, started_at: sys::now(), last_line: None };
                self.running.push(Running { id, may_be_silent, shown });
            }
            Event::ToolOutput { id, last_line } => {
                if let Some(call) = self.running.iter_mut().find(|call| call.id == *id) {
                    call.shown.last_line = last_line.clone().or(call.shown.last_line.take());
                }
            }
            Event::ToolEnd { id, .. } => self.running.retain(|call| call.id != *id),
            // A call that has not ended by now never will.
            Event::Asking => self.running.clear(),
            Event::Message(message) if message.stop != Stop::Tools => self.running.clear(),
            Event::Delta { .. } => {}
            _ => return,
        }
        self.excuse(now);
    }

    /// The call that has run longest.
    pub fn current(&self) -> Option<ToolCall> {
        self.running.first().map(|call| call.shown.clone())
    }

    /// Restarts the silence timer.
    pub fn excuse(&mut self, now: Instant) {
        self.silent_since = now;
        self.baseline = None;
    }

    /// When to call `has_hung`, unless an event comes first.
    pub fn due(&self) -> Option<Instant> {
        if self.running.is_empty() || self.running.iter().any(|call| call.may_be_silent) {
            return None;
        }
        let limit = self.limit?;
        self.silent_since.checked_add(match self.baseline {
            Some(_) => limit,
            None => limit / FIRST_LOOK,
        })
    }

    /// Takes the CPU time that the job's processes have used so far.
    pub fn has_hung(&mut self, cpu: Duration, now: Instant) -> bool {
        let Some((since, before)) = self.baseline else {
            self.baseline = Some((now, cpu));
            return false;
        };
        // If the total has fallen, a process has exited, which is also a sign of life.
        let is_idle = cpu.checked_sub(before).is_some_and(|used| used < (now - since) / BUSY_SHARE);
        self.excuse(now);
        is_idle
    }
}

pub fn tool_silence(run: &Run) -> Option<Duration> {
    match run.settings.tool_silence? {
        Switched::After(limit) => Some(limit),
        Switched::Off => None,
    }
}

/// Whether something that the agent has started waits in a queue, as a command does for its pool.
pub fn waits_in_queue(run: &Run) -> bool {
    let below = run.store.live_where(|entry| entry.ancestors.contains(&run.name));
    let mut jobs = below.iter().flatten().filter_map(|name| run.store.read(name).ok()?);
    jobs.any(|job| job.status == Status::Queued)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::worker::agent::event::may_be_silent;

    fn start(id: &str, command: &str) -> Event {
        Event::tool_start(id, "bash".into(), command.into(), &json!({"command": command}))
    }

    /// The second at which a silent call is taken for hung, if it uses this share of a core.
    fn hangs_at(share: f64) -> Option<u64> {
        let began = Instant::now();
        let mut calls = Calls::new(Some(Duration::from_secs(600)), began);
        calls.notice(&start("1", "make"), began);
        (0..10).find_map(|_| {
            let now = calls.due().unwrap();
            calls.has_hung((now - began).mul_f64(share), now).then(|| (now - began).as_secs())
        })
    }

    #[test]
    fn a_silent_call_has_hung_unless_it_uses_the_cpu() {
        assert_eq!([0.0, 0.01, 0.1].map(hangs_at), [Some(600), Some(600), None]);
    }

    #[test]
    fn of_calls_side_by_side_the_one_that_is_left_is_shown() {
        let now = Instant::now();
        let mut calls = Calls::new(None, now);
        let events = [
            start("1", "true"),
            start("2", "flock x"),
            Event::tool_output("2", "one\nwaiting\n\n"),
            Event::tool_end("1", "bash".into(), false, ""),
        ];
        events.iter().for_each(|event| calls.notice(event, now));
        let call = calls.current().unwrap();
        assert_eq!((&*call.text, call.last_line.as_deref()), ("bash flock x", Some("waiting")));
        assert_eq!(calls.due(), None);
    }

    #[test]
    fn waits_and_calls_with_a_timeout_may_be_silent() {
        let shell = |command: &str| may_be_silent("bash", &json!({"command": command}));
        assert!(["bg_wait tests", "cd a; pi-bg wait x", "timeout 1h make"].into_iter().all(shell));
        assert!(!["echo waiting; sleep 600", "grep timeout log"].into_iter().any(shell));
        assert!(may_be_silent("bg_wait", &json!({})));
        assert!(may_be_silent("bash", &json!({"command": "make", "timeout": 3600})));
        assert!(!may_be_silent("bash", &json!({"command": "make", "timeout": null})));
    }
}
