//! Planning how an interrupted job goes on.

use super::task::next_prompt;
use super::{Draft, each};
use crate::error::Result;
use crate::job::{Item, Kind, MemberState, Plan, Record, Status, Workspace};
use crate::store::Store;

fn is_unfinished(status: Status) -> bool {
    matches!(status, Status::Killed | Status::Lost | Status::Skipped)
}

fn is_half_run(status: Status) -> bool {
    matches!(status, Status::Killed | Status::Lost)
}

/// The numbers of a list's commands that have begun, and may have done half their work.
pub fn half_run_items(store: &Store, job: &Record) -> Result<Vec<usize>> {
    let is_commands =
        matches!(&job.plan.kind, Kind::Each(each) if each.item.kind.agent().is_none());
    let items = if is_commands { store.items(job)? } else { Vec::new() };
    Ok(items.iter().filter(|item| is_half_run(item.status)).map(|item| item.number).collect())
}

/// Whether it can go on only by running a half-run command again.
pub fn repeats_command(store: &Store, job: &Record) -> Result<bool> {
    Ok(match &job.plan.kind {
        Kind::Bash(_) => job.running_at.is_some(),
        Kind::Each(_) => {
            !half_run_items(store, job)?.is_empty()
                && store.items(job)?.iter().all(|item| item.status != Status::Skipped)
        }
        kind => kind.members().iter().zip(&job.progress.members).any(|(member, state)| {
            matches!(member.plan.kind, Kind::Bash(_)) && is_half_run(state.status)
        }),
    })
}

/// An agent resumes its conversation, a loop its worktree, and a group its unfinished members.
pub fn draft(store: &Store, old: Record, repeats_commands: bool) -> Result<Draft> {
    let (mut plan, mut items) = (Plan::clone(&old.plan), Vec::new());
    match (&mut plan.kind, &old.workspace.session) {
        (Kind::Agent(agent), Some(session)) => {
            (agent.prompt, agent.task.resumes) =
                (next_prompt(agent, session, ""), Some(old.name.clone()));
        }
        (Kind::Each(_), _) => {
            let before = store.items(&old)?;
            let left = if repeats_commands { Vec::new() } else { half_run_items(store, &old)? };
            items = each::again(before.clone(), &old.name, |item| {
                is_unfinished(item.status) && !left.contains(&item.number)
            });
            for number in left {
                (items[number - 1].status, items[number - 1].error) = (
                    Status::Lost,
                    Some("it was interrupted, and may have done half its work".into()),
                );
            }
            items.iter_mut().zip(before).for_each(|(item, Item { job, .. })| item.job = job);
        }
        _ => {}
    }
    let member = |state: MemberState| match is_unfinished(state.status) {
        true => MemberState {
            status: Status::Queued,
            error: None,
            job: None,
            resumes: state.job.or(state.resumes),
            ..state
        },
        false => state,
    };
    let members =
        old.progress.members.into_iter().filter(|_| plan.on.is_none()).map(member).collect();
    let worktree = old.workspace.worktree.filter(|_| plan.isolation.is_some());
    let workspace = Workspace {
        cwd: plan.dir.clone(),
        restarts: Some(old.name.clone()),
        recovers: Some(old.name),
        worktree,
        session: old.workspace.session,
    };
    Ok(Draft { workspace, items, members, ..plan.into() })
}
