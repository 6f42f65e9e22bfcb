//! Finds a circle of waits by simulating the queue. Every job that can start or end does so, and
//! any that is left over is deadlocked. There is no I/O here.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::control::pools::admission::{self, Ledger};
use crate::control::pools::ticket::Ticket;
use crate::job::Name;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stage {
    Start,
    End,
}

/// The `blocked` jobs cannot reach `stage` before `jobs`, or `any` one of them, have reached `until`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub blocked: Vec<Name>,
    pub stage: Stage,
    pub jobs: Vec<Name>,
    pub until: Stage,
    pub any: bool,
}

/// The tickets that would never be admitted or given back, and the waits that would never end.
pub struct Stuck {
    tickets: Vec<Ticket>,
    waits: Vec<Wait>,
}

impl Stuck {
    pub fn among(tickets: &[Ticket], mut waits: Vec<Wait>) -> Self {
        for moved in tickets.iter().filter(|ticket| ticket.former_name.is_some()) {
            for name in waits.iter_mut().flat_map(|wait| &mut wait.blocked) {
                if moved.former_name.as_ref() == Some(name) {
                    *name = moved.job.clone();
                }
            }
        }
        // A job that comes after another is checked when it begins to wait for its pools.
        let tickets = tickets.iter().filter(|it| it.admitted || it.is_waiting()).cloned().collect();
        let mut stuck = Self { tickets, waits };
        while stuck.play_round() {}
        stuck
    }

    /// What cannot happen yet.
    fn blocked(&self) -> HashSet<(Name, Stage)> {
        let queued = self.tickets.iter().filter(|it| !it.admitted);
        let queued = queued.map(|ticket| (&ticket.job, Stage::Start));
        let waiting = self.waits.iter().flat_map(|it| it.blocked.iter().map(|job| (job, it.stage)));
        let with_end = |(job, stage): (&Name, _)| [(job.clone(), stage), (job.clone(), Stage::End)];
        queued.chain(waiting).flat_map(with_end).collect()
    }

    /// Returns whether anything has happened.
    fn play_round(&mut self) -> bool {
        let before = self.tickets.len() + self.waits.len();
        let blocked = self.blocked();
        self.waits.retain(|wait| {
            let mut held_up =
                wait.jobs.iter().map(|it| blocked.contains(&(it.clone(), wait.until)));
            if wait.any { held_up.all(|is| is) } else { held_up.any(|is| is) }
        });
        // Assume that a job that can start also ends, so that a whole line clears in one round.
        let mut ledger = Ledger::new(&self.tickets);
        let mut over = HashSet::new();
        for ticket in &self.tickets {
            let is_over = if ticket.admitted {
                !blocked.contains(&(ticket.job.clone(), Stage::End))
            } else {
                ledger.offer(ticket).is_some()
            };
            if is_over {
                over.insert(ticket.job.clone());
            }
        }
        admission::remove(&mut self.tickets, |ticket| over.contains(&ticket.job));
        self.tickets.len() + self.waits.len() < before
    }

    /// Why the job's turn would never come, if so.
    pub fn explain_ticket(&self, job: &Name) -> Option<String> {
        self.tickets.iter().any(|ticket| ticket.job == *job).then(|| self.explain(job))
    }

    /// Why the wait would never end, if so.
    pub fn explain_wait(&self, wait: &Wait) -> Option<String> {
        let is_same =
            |it: &&Wait| (&it.jobs, it.until, it.any) == (&wait.jobs, wait.until, wait.any);
        let awaited = self.awaited(self.waits.iter().find(is_same)?)?;
        Some(self.explain(awaited))
    }

    /// Describes each wait in the circle, starting from `job`.
    fn explain<'a>(&'a self, mut job: &'a Name) -> String {
        let mut steps = Vec::new();
        let mut seen = HashSet::new();
        while seen.insert(job)
            && let Some((step, next)) = self.obstacle(job)
        {
            steps.push(step);
            job = next;
        }
        steps.join("; ")
    }

    /// What holds the job up, in words, and which other job that is.
    fn obstacle(&self, job: &Name) -> Option<(String, &Name)> {
        let Some(own) = self.tickets.iter().find(|it| it.job == *job && !it.admitted) else {
            let next = self.awaited(self.waits.iter().find(|wait| wait.blocked.contains(job))?)?;
            return Some((format!("{job} waits for {next}"), next));
        };
        let pools = own.all_claims();
        let shared =
            |other: &Ticket| other.all_claims().into_keys().find(|it| pools.contains_key(it));
        // The newest holder, since an older one may only be its lender.
        let holders = self.tickets.iter().rev().filter(|other| other.admitted);
        let ahead = self.tickets.iter().take_while(|other| other.job != *job);
        let (pool, other) = holders.chain(ahead).find_map(|it| Some((shared(it)?, it)))?;
        let how = if other.admitted { "which is held by" } else { "behind" };
        Some((format!("{job} is queued for {pool}, {how} {}", other.job), &other.job))
    }

    fn awaited<'a>(&self, wait: &'a Wait) -> Option<&'a Name> {
        let blocked = self.blocked();
        wait.jobs.iter().find(|&job| blocked.contains(&(job.clone(), wait.until)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::pools::ticket::examples::{commands, name};

    fn wait(job: usize, others: &[usize]) -> Wait {
        let jobs = others.iter().map(|&at| name(at)).collect();
        Wait { blocked: vec![name(job)], stage: Stage::End, jobs, until: Stage::End, any: false }
    }

    /// Why the last of the waits never ends.
    fn verdict(needs: &[&str], waits: &[Wait]) -> Option<String> {
        let mut tickets = commands(needs);
        admission::admit(&mut tickets);
        Stuck::among(&tickets, waits.to_vec()).explain_wait(waits.last().unwrap())
    }

    #[test]
    fn a_holder_may_wait_for_a_queued_job_while_another_share_will_come_free() {
        assert_eq!(verdict(&["a"; 1000], &[wait(0, &[999])]), None);
        assert_eq!(
            verdict(&["a", "a", "a"], &[wait(0, &[2]), wait(1, &[2])]).unwrap(),
            "2 is queued for a, which is held by 1; 1 waits for 2"
        );
    }

    #[test]
    fn a_job_behind_a_large_need_is_stuck_with_it() {
        assert!(verdict(&["a", "aa", "a"], &[wait(0, &[2])]).is_some());
    }

    #[test]
    fn a_circle_may_pass_through_other_pools_and_jobs_or_through_none() {
        let needs = ["aa", "bb", "a", "b"];
        assert_eq!(verdict(&needs, &[wait(0, &[3])]), None);
        assert!(verdict(&needs, &[wait(0, &[3]), wait(9, &[2]), wait(1, &[9])]).is_some());
        assert_eq!(
            verdict(&[], &[wait(0, &[1]), wait(1, &[0])]).unwrap(),
            "0 waits for 1; 1 waits for 0"
        );
    }

    #[test]
    fn a_wait_for_any_job_or_for_a_line_needs_less() {
        assert_eq!(verdict(&["aa", "a"], &[Wait { any: true, ..wait(0, &[1, 9]) }]), None);
        let for_line = Wait { until: Stage::Start, ..wait(1, &[0]) };
        assert_eq!(verdict(&[], &[wait(0, &[1]), for_line]), None);
    }
}
