//! Which members run when their group runs again.

use super::MemberState;
use crate::job::{Group, Name, Status};

/// The members for a restart. With `only_failed`, those that are done keep their results.
pub fn restarted(members: &[MemberState], job: &Name, only_failed: bool) -> Vec<MemberState> {
    let again = |member: &MemberState| {
        if only_failed && member.status == Status::Done {
            // Its work is in the files that the new run starts from.
            MemberState { commit: None, ..carried(member, job) }
        } else {
            member.reset()
        }
    };
    members.iter().map(again).collect()
}

/// The members for a recovery. Those that were skipped are queued too, for the scheduler to decide
/// on again. `held_back` has the numbers of those that must not run again yet, in order.
pub fn recovered(members: &[MemberState], job: &Name, held_back: &[usize]) -> Vec<MemberState> {
    let again = |member: &MemberState| {
        if held_back.binary_search(&member.number).is_ok() {
            let error = Some("it was interrupted, and may have done half its work".into());
            MemberState { status: Status::Lost, error, ..carried(member, job) }
        } else if is_unfinished(member) {
            member.requeued()
        } else {
            carried(member, job)
        }
    };
    members.iter().map(again).collect()
}

/// Also queues the servers that the queued members need.
pub fn with_servers(group: &Group, mut members: Vec<MemberState>) -> Vec<MemberState> {
    for at in (0..group.members().len()).rev() {
        let is_needed = group.clients_of(at).iter().any(|&client| members[client].status.is_live());
        if is_needed && members[at].status == Status::Done {
            members[at] = members[at].reset();
        }
    }
    members
}

fn is_unfinished(member: &MemberState) -> bool {
    member.is_cut_short() || member.status == Status::Skipped
}

/// Whether any of the queued members could start, since nothing before it is held back.
pub fn can_go_on(group: &Group, members: &[MemberState]) -> bool {
    let is_free = |at: usize| {
        let mut before = group.member(at).awaited().map(|name| &members[group.position(name)]);
        before.all(|member| !member.is_cut_short() && !member.status.is_live())
    };
    (0..members.len()).any(|at| members[at].status == Status::Queued && is_free(at))
}

fn carried(member: &MemberState, job: &Name) -> MemberState {
    MemberState { ran_in: Some(job.clone()), ..member.clone() }
}
