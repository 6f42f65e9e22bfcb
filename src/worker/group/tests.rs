//! Runs random groups through the scheduler, with a simulated disk and simulated members.

use proptest::prelude::*;

use super::result;
use super::scheduler::{Decision, Event, MemberEnd, Scheduler};
use crate::job::agent::Agent;
use crate::job::group::again;
use crate::job::*;

/// What outlives a crash.
struct World {
    group: Group,
    parallel: usize,
    /// How each member ends when it runs to its end.
    fates: Vec<Status>,
    members: Vec<MemberState>,
    /// How each member's newest job has ended, if it has by itself.
    jobs: Vec<Option<Outcome>>,
    /// How often each member has run to its end, and how often its work has been merged.
    runs: Vec<u32>,
    merges: Vec<u32>,
    steps: usize,
}

struct Crash;

fn name() -> Name {
    Name::new("job", 1, 1)
}

fn agent() -> Plan {
    let agent = Agent { prompt: "go".into(), task: Task::default() };
    Plan::new(Kind::Agent(agent.into()), "/".into())
}

fn queued(count: usize) -> Vec<MemberState> {
    (1..=count).map(|number| MemberState::queued(number, None, String::new())).collect()
}

fn list(budget: Budget) -> Group {
    let members = Members::Each { member: Member::new(String::new(), agent()).into(), parallel: 4 };
    Group { budget, ..Group::new(String::new(), members, Combine::Answers) }
}

impl World {
    fn new(group: Group, parallel: usize, fates: Vec<Status>) -> Self {
        let count = fates.len();
        let zeros = vec![0; count];
        let members = queued(count);
        let jobs = vec![None; count];
        Self { group, parallel, fates, members, jobs, runs: zeros.clone(), merges: zeros, steps: 0 }
    }

    fn step(&mut self, crashes: &[usize]) -> Result<(), Crash> {
        self.steps += 1;
        if crashes.contains(&self.steps) { Err(Crash) } else { Ok(()) }
    }

    /// One life of the group's wrapper. It does what the driver does, and may die between any two
    /// writes. `order` chooses which running member ends next.
    fn live(&mut self, order: &[usize], crashes: &[usize]) -> Result<(), Crash> {
        let group = self.group.clone();
        let mut scheduler = Scheduler::new(&group, &self.members, self.parallel);
        let mut running = Vec::new();
        loop {
            self.step(crashes)?;
            match scheduler.next() {
                Some(Decision::Start(at)) => {
                    self.check_start(at, running.len());
                    self.members[at].job = Some(name());
                    running.push(at);
                }
                Some(Decision::Skip(at, why)) => {
                    self.members[at].end(Outcome::without_code(Status::Skipped, why));
                }
                Some(Decision::Stop(at, _)) => {
                    running.retain(|&other| other != at);
                    self.members[at].end(Outcome::killed("a rival won"));
                    self.members[at].dismissed = true;
                    scheduler.on(Event::Exited(at));
                }
                Some(Decision::Collect(at)) => {
                    let status = self.members[at].status;
                    if group.combine == Combine::Merge
                        && group.is_success(at, status)
                        && self.members[at].commit.replace("work".into()).is_none()
                    {
                        self.merges[at] += 1;
                    }
                    let is_green = status == Status::Done;
                    scheduler.on(Event::Ended(
                        at,
                        MemberEnd { is_green, ..MemberEnd::of(&self.members[at]) },
                    ));
                }
                None if running.is_empty() => return Ok(()),
                None => {
                    let at = running.remove(order[self.steps % order.len()] % running.len());
                    let outcome = Outcome::without_code(self.fates[at], "its fate");
                    self.runs[at] += 1;
                    self.jobs[at] = Some(outcome.clone());
                    self.step(crashes)?;
                    self.members[at].end(outcome);
                    scheduler.on(Event::Exited(at));
                }
            }
        }
    }

    fn check_start(&self, at: usize, running: usize) {
        assert!(running < self.parallel);
        let member = self.group.member(at);
        for name in member.after.iter().chain(&member.after_any) {
            let before = self.group.position(name);
            let status = self.members[before].status;
            assert!(!status.is_live() && !self.members[before].is_cut_short());
            if self.group.combine == Combine::Merge && self.group.is_success(before, status) {
                assert_eq!(self.merges[before], 1, "{at} starts without the work of {before}");
            }
        }
    }

    /// A recovery first holds the interrupted members back, as it does a half-run command, if
    /// `holds_back` says so.
    fn run(mut self, order: &[usize], crashes: &[usize], holds_back: bool) -> Self {
        let mut holds_back = holds_back;
        loop {
            let has_crashed = self.live(order, crashes).is_err();
            for (member, job) in self.members.iter_mut().zip(&self.jobs) {
                member.overtake(Status::Lost, job.clone());
            }
            let cut_short = self.members.iter().filter(|member| member.is_cut_short());
            let cut_short: Vec<_> = cut_short.map(|member| member.number).collect();
            if !has_crashed && cut_short.is_empty() {
                return self;
            }
            let held_back = if std::mem::take(&mut holds_back) { &cut_short[..] } else { &[] };
            self.members = again::recovered(&self.members, &name(), held_back);
        }
    }

    fn statuses(&self) -> Vec<Status> {
        self.members.iter().map(|member| member.status).collect()
    }

    fn outcome(&self) -> Outcome {
        result::outcome(&self.group, &self.members, &Usage::default())
    }
}

/// Each member has a fate, and for each member before it a number that says whether it waits for
/// that one, and how.
fn group_of(shape: u8, members: &[(Status, [u8; 8])]) -> Group {
    let combine = match shape {
        0 => return list(Budget::default()),
        1 => Combine::Answers,
        2 | 3 => Combine::Merge,
        _ => Combine::Winner(Pick::Best),
    };
    let member = |(at, (_, edges)): (usize, &(Status, [u8; 8]))| {
        let those = |kind| {
            let before = (0..at).filter(|&before| shape < 4 && edges[before] == kind);
            before.map(|before| before.to_string()).collect()
        };
        Member {
            after: those(0),
            after_any: those(1),
            gathers: shape == 1 && edges[7] == 0,
            ..Member::new(at.to_string(), Plan::default())
        }
    };
    let members = Members::Named(members.iter().enumerate().map(member).collect());
    Group::new(String::new(), members, combine)
}

fn fate() -> impl Strategy<Value = Status> {
    use Status::*;
    prop::sample::select(vec![Done, Done, Done, Done, Done, Failed, Partial, Timeout])
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3000))]

    #[test]
    fn a_recovered_group_ends_as_an_unbroken_one_does(
        shape in 0..5_u8,
        members in prop::collection::vec((fate(), prop::array::uniform8(0..5_u8)), 1..=8),
        parallel in 1..=8_usize,
        order in prop::collection::vec(0..8_usize, 1..8),
        crashes in prop::collection::vec(1..50_usize, 1..6),
        holds_back: bool,
    ) {
        let fates: Vec<_> = members.iter().map(|member| member.0).collect();
        let world = || World::new(group_of(shape, &members), parallel, fates.clone());
        let unbroken = world().run(&order, &[], false);
        let recovered = world().run(&order, &crashes, holds_back);
        prop_assert!(unbroken.statuses().iter().all(|status| !status.is_live()));
        prop_assert_eq!(recovered.statuses(), unbroken.statuses());
        prop_assert_eq!(recovered.outcome(), unbroken.outcome());
        prop_assert_eq!(recovered.merges, unbroken.merges);
        prop_assert_eq!(recovered.runs, unbroken.runs);
    }

    #[test]
    fn a_race_for_the_first_has_one_winner_wherever_it_is_interrupted(
        fates in prop::collection::vec(fate(), 2..=8),
        order in prop::collection::vec(0..8_usize, 1..8),
        crashes in prop::collection::vec(1..30_usize, 0..6),
    ) {
        let members: Vec<_> = fates.iter().map(|&fate| (fate, [0; 8])).collect();
        let race = Group { combine: Combine::Winner(Pick::First), ..group_of(4, &members) };
        let statuses = World::new(race, 8, fates.clone()).run(&order, &crashes, false).statuses();
        let winners = statuses.iter().filter(|&&status| status == Status::Done).count();
        prop_assert_eq!(winners, usize::from(fates.contains(&Status::Done)));
    }
}

fn decisions(scheduler: &mut Scheduler) -> Vec<Decision> {
    std::iter::from_fn(|| scheduler.next()).collect()
}

fn spent(cost: f64, turns: u64) -> Event {
    Event::Spent(Usage { cost, turns, ..Usage::default() })
}

#[test]
fn members_start_only_while_the_budget_has_room_for_their_turns() {
    let group = list(Budget { max_cost: Some(1.0), ..Budget::default() });
    let mut scheduler = Scheduler::new(&group, &queued(5), 4);
    assert_eq!(decisions(&mut scheduler), [Decision::Start(0)]);
    scheduler.on(spent(0.3, 1));
    assert_eq!(decisions(&mut scheduler), [Decision::Start(1), Decision::Start(2)]);
    scheduler.on(spent(1.2, 4));
    let why = || "the group has reached its limit of $1.00".to_owned();
    assert_eq!(decisions(&mut scheduler), [Decision::Skip(3, why()), Decision::Skip(4, why())]);
}

#[test]
fn a_backend_that_is_slow_to_name_a_price_holds_nobody_up_for_long() {
    let group = list(Budget { max_tokens: Some(1000), ..Budget::default() });
    let mut scheduler = Scheduler::new(&group, &queued(3), 2);
    assert_eq!(decisions(&mut scheduler), [Decision::Start(0)]);
    scheduler.on(Event::PriceOverdue);
    assert_eq!(decisions(&mut scheduler), [Decision::Start(1)]);
}
