//! Decides what a group does next. Events come in and decisions go out, with no I/O, so the same
//! states always lead to the same decisions, whether or not the group has been recovered.

use std::collections::BTreeSet;

use crate::job::{Combine, Group, MemberState, Pick, Status, Usage};

/// Why a server is stopped. It has then done its work.
pub const SERVED: &str = "the members that needed it have ended";

/// Members are named by their index.
#[derive(Debug, Clone, Copy)]
pub enum Event {
    /// Its work is over, and its result can be collected.
    Exited(usize),
    /// Its result has been collected and stored.
    Ended(usize, MemberEnd),
    /// It is to run again, although it has ended.
    Requeued(usize),
    /// What all the agents have used by now.
    Spent(Usage),
    /// The first agent has been slow to report a price, and the others need not wait for it.
    PriceOverdue,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MemberEnd {
    pub status: Status,
    /// Whether it waits for a recovery, as does all that comes after it.
    pub is_cut_short: bool,
    /// Whether it is an attempt that can end a race.
    pub is_green: bool,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    Start(usize),
    Collect(usize),
    Skip(usize, String),
    Stop(usize, String),
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Waiting,
    Running,
    Ended(MemberEnd),
}

enum Readiness {
    Now,
    Later,
    Never { why: String, is_cut_short: bool },
}

pub struct Scheduler<'a> {
    group: &'a Group,
    parallel: usize,
    phases: Vec<Phase>,
    waiting: BTreeSet<usize>,
    running: BTreeSet<usize>,
    exited: BTreeSet<usize>,
    stopped: BTreeSet<usize>,
    winner: Option<usize>,
    spent: Usage,
    is_price_overdue: bool,
    /// Why no further member starts.
    halted: Option<String>,
}

impl MemberEnd {
    pub fn of(member: &MemberState) -> Self {
        Self { status: member.status, is_cut_short: member.is_cut_short(), is_green: false }
    }
}

impl<'a> Scheduler<'a> {
    /// At most `parallel` members run at once.
    pub fn new(group: &'a Group, members: &[MemberState], parallel: usize) -> Self {
        let mut this = Self {
            group,
            parallel,
            phases: Vec::with_capacity(members.len()),
            waiting: BTreeSet::new(),
            running: BTreeSet::new(),
            exited: BTreeSet::new(),
            stopped: BTreeSet::new(),
            winner: None,
            spent: Usage::default(),
            is_price_overdue: false,
            halted: None,
        };
        for (at, member) in members.iter().enumerate() {
            let phase = if member.status.is_live() {
                this.waiting.insert(at);
                Phase::Waiting
            } else if group.combine == Combine::Answers || member.is_cut_short() {
                Phase::Ended(MemberEnd::of(member))
            } else {
                // An earlier run may have died before it had collected the result.
                this.exited.insert(at);
                Phase::Running
            };
            this.phases.push(phase);
        }
        this
    }

    pub fn on(&mut self, event: Event) {
        match event {
            Event::Exited(at) => _ = self.exited.insert(at),
            Event::Ended(at, ending) => {
                self.running.remove(&at);
                self.phases[at] = Phase::Ended(ending);
                if ending.is_green && self.group.combine == Combine::Winner(Pick::First) {
                    self.winner.get_or_insert(at);
                }
            }
            Event::Requeued(at) => {
                if let Phase::Ended(_) = self.phases[at] {
                    self.phases[at] = Phase::Waiting;
                    self.waiting.insert(at);
                }
            }
            Event::Spent(usage) => self.spent = usage,
            Event::PriceOverdue => self.is_price_overdue = true,
        }
    }

    /// Skips the members that have not started.
    pub fn halt(&mut self, why: String) {
        self.halted.get_or_insert(why);
    }

    /// The caller carries out each decision before it asks for the next. Nothing means that the
    /// group has to wait for an event, or is over if no member is running.
    pub fn next(&mut self) -> Option<Decision> {
        if let Some(at) = self.exited.pop_first() {
            return Some(Decision::Collect(at));
        }
        let mut unstopped = self.running.difference(&self.stopped);
        if let Some((at, why)) = unstopped.find_map(|&at| Some((at, self.reason_to_stop(at)?))) {
            self.stopped.insert(at);
            return Some(Decision::Stop(at, why));
        }
        if self.running.len() >= self.parallel {
            return None;
        }
        // A list's items are all alike, so it is enough to look at the first.
        let candidates = if self.group.is_list() { 1 } else { usize::MAX };
        let turns = self.waiting.iter().take(candidates).map(|&at| (at, self.turn(at)));
        let (at, turn) = turns.into_iter().find(|(_, turn)| !matches!(turn, Readiness::Later))?;
        self.waiting.remove(&at);
        if let Readiness::Never { why, is_cut_short } = turn {
            let ending = MemberEnd { status: Status::Skipped, is_cut_short, is_green: false };
            self.phases[at] = Phase::Ended(ending);
            return Some(Decision::Skip(at, why));
        }
        self.phases[at] = Phase::Running;
        self.running.insert(at);
        Some(Decision::Start(at))
    }

    fn reason_to_stop(&self, at: usize) -> Option<String> {
        let clients = self.group.clients_of(at);
        let has_ended = |&client: &usize| matches!(self.phases[client], Phase::Ended(_));
        if !clients.is_empty() && clients.iter().all(has_ended) {
            return Some(SERVED.into());
        }
        self.race_is_over()
    }

    fn race_is_over(&self) -> Option<String> {
        Some(format!("attempt {} was green first", self.group.member(self.winner?).name))
    }

    fn turn(&self, at: usize) -> Readiness {
        if let Some(why) = self.race_is_over().or(self.halted.clone()) {
            return Readiness::Never { why, is_cut_short: false };
        }
        match self.turn_by_order(at) {
            Readiness::Now if self.spends(at) => self.turn_by_budget(),
            turn => turn,
        }
    }

    fn turn_by_order(&self, at: usize) -> Readiness {
        let member = self.group.member(at);
        let mut is_due = true;
        let mut has_answer = false;
        for name in member.awaited() {
            let before = self.group.position(name);
            let needs_end = member.after.contains(name) || member.after_any.contains(name);
            let ending = match self.phases[before] {
                Phase::Ended(ending) => ending,
                // The member's own wrapper waits for the matching line.
                Phase::Running if !needs_end => continue,
                Phase::Running | Phase::Waiting => {
                    is_due = false;
                    continue;
                }
            };
            has_answer |= matches!(ending.status, Status::Done | Status::Partial);
            let needs_success = member.after.contains(name) && !member.gathers;
            if ending.is_cut_short
                || needs_success && !self.group.is_success(before, ending.status)
                || ending.status == Status::Skipped && member.after_match.contains(name)
            {
                let why = format!("it comes after {name}");
                return Readiness::Never { why, is_cut_short: ending.is_cut_short };
            }
        }
        if !is_due {
            Readiness::Later
        } else if member.gathers && !has_answer {
            Readiness::Never { why: "there is no answer to combine".into(), is_cut_short: false }
        } else {
            Readiness::Now
        }
    }

    fn spends(&self, at: usize) -> bool {
        self.group.budget.is_set() && !self.group.member(at).plan.kind.tasks().is_empty()
    }

    /// A turn's price is known only afterwards. So that the budget is not overrun by one turn for
    /// every member, another starts only if there is room for the turns that are under way.
    fn turn_by_budget(&self) -> Readiness {
        let budget = self.group.budget;
        if let Some(limit) = budget.reached(&self.spent) {
            let why = format!("the group has reached its limit of {limit}");
            return Readiness::Never { why, is_cut_short: false };
        }
        let spenders = self.running.iter().filter(|&&at| self.spends(at)).count();
        let is_race = matches!(self.group.combine, Combine::Winner(_));
        let knows_price = self.spent.cost > 0.0
            || budget.max_cost.is_none() && self.spent.tokens() > 0
            || self.is_price_overdue;
        if spenders == 0 || is_race || knows_price && budget.outlasts(&self.spent, spenders) {
            Readiness::Now
        } else {
            Readiness::Later
        }
    }
}
