//! Telling a stalled agent from one that is quiet for a reason.

use std::time::Duration;

use tokio::time::Instant;

use super::event::{Event, Stop};
use crate::settings::Settings;
use crate::text::duration;

/// The bounds on the time to answer a probe. A loaded machine is slow, and slowest at start-up.
const MIN_PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_PROBE_TIMEOUT: Duration = Duration::from_secs(30);
const START_UP: Duration = Duration::from_secs(60);

/// An alarm this late means that we were suspended, and so was the agent.
const SUSPENDED: Duration = Duration::from_secs(2);

pub struct Watchdog {
    stall_after: Duration,
    model_silence: Duration,
    last_event: Instant,
    next_probe: Instant,
    /// When the probe that is out must have been answered.
    answer_due: Option<Instant>,
    awaits_model: bool,
    tools: usize,
    /// It has answered, and may be waiting for jobs of its own.
    has_answered: bool,
}

#[derive(Debug, PartialEq)]
pub enum Alarm {
    Probe { stalled: bool },
    GiveUp(String),
}

impl Watchdog {
    /// An attempt begins with a probe.
    pub fn new(settings: &Settings, now: Instant) -> Self {
        Self {
            stall_after: settings.stall_after,
            model_silence: settings.model_silence,
            last_event: now,
            next_probe: now + settings.stall_after,
            answer_due: Some(now + START_UP),
            awaits_model: false,
            tools: 0,
            has_answered: false,
        }
    }

    /// Returns whether the event shows that the work goes on.
    pub fn notice(&mut self, event: &Event, now: Instant) -> bool {
        match event {
            Event::Alive { .. } => {
                self.answer_due = None;
                return false;
            }
            Event::Accepted { .. } | Event::Rejected { .. } => return false,
            Event::Note { .. } | Event::Stderr { .. } => return false,
            Event::Asking => {
                self.awaits_model = true;
                self.tools = 0;
                self.has_answered = false;
            }
            Event::Message(message) => {
                self.awaits_model = false;
                self.has_answered = message.stop == Stop::End;
            }
            Event::ToolStart { .. } => self.tools += 1,
            Event::ToolEnd { .. } => self.tools = self.tools.saturating_sub(1),
            _ => {}
        }
        self.last_event = now;
        self.next_probe = now + self.stall_after;
        true
    }

    fn model_due(&self) -> Option<Instant> {
        (self.awaits_model && self.tools == 0).then(|| self.last_event + self.model_silence)
    }

    /// When to call `ring`, unless an event comes first.
    pub fn due(&self) -> Instant {
        self.answer_due.into_iter().chain(self.model_due()).fold(self.next_probe, Instant::min)
    }

    pub fn ring(&mut self, now: Instant) -> Alarm {
        // The clock stops with a laptop's lid, but not for a paused virtual machine or container.
        if now > self.due() + SUSPENDED {
            self.last_event = now;
            self.next_probe = now + self.stall_after;
            self.answer_due = Some(now + MAX_PROBE_TIMEOUT);
            return Alarm::Probe { stalled: false };
        }
        if self.answer_due.is_some_and(|due| due <= now) {
            return Alarm::GiveUp("it stalled and did not answer a probe".into());
        }
        if self.model_due().is_some_and(|due| due <= now) {
            let silence = duration::show(self.model_silence);
            return Alarm::GiveUp(format!("it stalled, with nothing from its model for {silence}"));
        }
        self.next_probe = now + self.stall_after;
        self.answer_due
            .get_or_insert(now + self.stall_after.clamp(MIN_PROBE_TIMEOUT, MAX_PROBE_TIMEOUT));
        Alarm::Probe { stalled: self.tools == 0 && !self.has_answered }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALIVE: Event = Event::Alive { model: None, context_window: None };

    /// The seconds at which alarms ring after these events, until the eighth or giving up.
    fn alarms(events: &[Event], answers_probes: bool) -> Vec<(u64, Alarm)> {
        let start = Instant::now();
        let mut watchdog = Watchdog::new(&Settings::default(), start);
        [ALIVE].iter().chain(events).for_each(|event| _ = watchdog.notice(event, start));
        let mut alarms = Vec::new();
        while alarms.len() < 8 && !matches!(alarms.last(), Some((_, Alarm::GiveUp(_)))) {
            let now = watchdog.due();
            alarms.push(((now - start).as_secs(), watchdog.ring(now)));
            if answers_probes {
                watchdog.notice(&ALIVE, now);
            }
        }
        alarms
    }

    #[test]
    fn a_silent_model_is_flagged_and_then_given_up() {
        let alarms = alarms(&[Event::Asking], true);
        assert_eq!(alarms[0], (90, Alarm::Probe { stalled: true }));
        assert!(matches!(alarms.last(), Some((600, Alarm::GiveUp(_)))), "{alarms:?}");
    }

    #[test]
    fn the_silence_counts_anew_after_a_suspend() {
        let start = Instant::now();
        let mut watchdog = Watchdog::new(&Settings::default(), start);
        watchdog.notice(&Event::Asking, start);
        let woken = start + Duration::from_secs(8 * 3600);
        assert_eq!(watchdog.ring(woken), Alarm::Probe { stalled: false });
        watchdog.notice(&ALIVE, woken);
        assert_eq!((watchdog.due() - woken).as_secs(), 90);
    }

    #[test]
    fn a_quiet_tool_is_no_stall_unless_its_agent_is_deaf() {
        let events = [Event::Asking, Event::tool_start("", "bash".into(), "".into(), &"".into())];
        assert!(alarms(&events, true).iter().all(|(_, a)| *a == Alarm::Probe { stalled: false }));
        assert!(matches!(alarms(&events, false)[..], [(90, _), (120, Alarm::GiveUp(_))]));
    }
}
