//! Decides when a job needs the person's attention, and words the message.

use std::time::Duration;

pub use super::progress::{Attention, Reason};
use super::{Kind, Record, Role, Status, report};
use crate::text::one_line;

/// Who else would hear about a job's end.
pub struct Audience {
    pub is_item_of_list: bool,
    /// Whether the job that started it is still live, and so can deal with it.
    pub has_live_starter: bool,
    pub parent_listens: bool,
}

impl Reason {
    /// Whether the job is stuck until someone answers it or removes an obstacle.
    pub fn awaits_answer(self) -> bool {
        matches!(self, Self::Question | Self::Prompt | Self::Blocked)
    }

    /// Why an ended job needs the person's attention, if it does.
    pub fn at_end(job: &Record, audience: &Audience, long_run: Duration) -> Option<Self> {
        let is_loop = matches!(job.plan.kind, Kind::Loop(_)) || job.plan.kind.is_race();
        if audience.is_item_of_list && is_loop && job.status != Status::Done {
            return Some(Self::SetAside);
        }
        if job.plan.role != Role::Standalone || audience.has_live_starter {
            return None;
        }
        match job.status {
            Status::Queued | Status::Running | Status::Killed | Status::Skipped => None,
            Status::Failed | Status::Partial | Status::Timeout | Status::Lost
                if !audience.parent_listens =>
            {
                Some(Self::Failed)
            }
            _ => (job.elapsed(0) >= long_run).then_some(Self::LongRun),
        }
    }
}

impl Attention {
    /// One plain line, which begins with the job's short name.
    pub fn line(&self, job: &Record) -> String {
        let slug = job.name.slug();
        let text = &self.text;
        let line = match self.reason {
            Reason::Question => format!("{slug} asks: {text}"),
            Reason::Prompt => format!("{slug} waits at a prompt: {text}"),
            Reason::Blocked => format!("{slug} waits to land: {text}"),
            Reason::SetAside => format!("{slug} was set aside: {text}"),
            Reason::Failed | Reason::LongRun => {
                report::headline(job, self.at).replacen(job.name.as_str(), slug, 1)
            }
        };
        one_line(&line, 200)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{Name, Outcome, Plan};

    const ALONE: Audience =
        Audience { is_item_of_list: false, has_live_starter: false, parent_listens: false };

    fn reason(plan: Plan, outcome: Outcome, minutes: i64, audience: Audience) -> Option<Reason> {
        let mut job = Record::new(Name::new("job", 1, 1), plan, 0);
        job.end(outcome, minutes * 60_000);
        Reason::at_end(&job, &audience, Duration::from_secs(600))
    }

    #[test]
    fn an_end_calls_only_if_it_is_an_unheard_failure_or_was_long_in_coming() {
        let of = |outcome, minutes, audience| reason(Plan::default(), outcome, minutes, audience);
        let heard = || Audience { parent_listens: true, ..ALONE };
        assert_eq!(of(Outcome::exited(0), 9, ALONE), None);
        assert_eq!(of(Outcome::exited(0), 10, heard()), Some(Reason::LongRun));
        assert_eq!(of(Outcome::exited(1), 10, ALONE), Some(Reason::Failed));
        assert_eq!(of(Outcome::exited(1), 1, heard()), None);
        assert_eq!(of(Outcome::killed("asked"), 99, ALONE), None);
        assert_eq!(of(Outcome::exited(1), 99, Audience { has_live_starter: true, ..ALONE }), None);
    }

    #[test]
    fn of_a_lists_items_only_a_loop_is_set_aside() {
        let item = |kind, outcome| {
            let plan = Plan { kind, role: Role::Part, ..Plan::default() };
            reason(plan, outcome, 99, Audience { is_item_of_list: true, ..ALONE })
        };
        let a_loop = || Kind::Loop(Box::default());
        assert_eq!(item(a_loop(), Outcome::partial("red")), Some(Reason::SetAside));
        assert_eq!(item(a_loop(), Outcome::exited(0)), None);
        assert_eq!(item(Kind::default(), Outcome::exited(1)), None);
    }
}
