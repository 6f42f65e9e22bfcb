//! The batch worker: agents side by side or as a chain, whose answers make one result.

mod answers;

use super::members::{self, Rules, record_of};
use super::{Run, part};
use crate::error::Result;
use crate::job::{Batch, Kind, Member, Outcome, Plan, Record, Status, chain};

struct Tasks<'a>(&'a Run);

pub async fn work(run: &Run, batch: &Batch) -> Result<Outcome> {
    members::enrol(run, &batch.members);
    let Some(why) = members::run_all(run, &batch.members, &mut Tasks(run)).await? else {
        return Ok(Outcome::exited(0));
    };
    // Side by side, each answer is worth having by itself.
    let is_parallel = batch.members.iter().all(|task| task.gathers || task.after.is_empty());
    let has_answer = members::states(run).iter().any(|task| task.status == Status::Done);
    Ok(if is_parallel && has_answer { Outcome::partial(why) } else { Outcome::failed(why) })
}

impl Rules for Tasks<'_> {
    fn is_success(status: Status) -> bool {
        status == Status::Done
    }

    async fn plan(&mut self, member: &Member) -> Result<Plan> {
        let (run, mut plan) = (self.0, member.plan.clone());
        if let Some(tree) = run.worktree()
            && let Ok(subdir) = plan.dir.strip_prefix(&tree.checkout)
        {
            plan.dir = tree.path.join(subdir).components().collect();
        }
        let (parts, states) = (part::account_all(run), members::states(run));
        let previous = states.iter().rfind(|state| member.after.contains(&state.name));
        if let Kind::Agent(agent) = &mut plan.kind {
            if member.gathers {
                agent.prompt = answers::gathered(&agent.prompt, &states, &parts);
            } else if let Some(previous) = previous.and_then(|state| record_of(state, &parts)) {
                agent.prompt = chain::fill(&agent.prompt, &previous.progress);
            }
        }
        Ok(plan)
    }

    async fn collect(&mut self, _: &Member, job: Record) -> (Status, Option<String>) {
        (job.status, job.error)
    }
}

pub fn conclude(run: &Run, batch: &Batch, parts: &[Record]) {
    members::settle(run, parts);
    run.note(|progress| {
        // The last task speaks for the batch if it is a chain's, or the synthesis.
        let last = batch.members.last().filter(|last| !last.after.is_empty());
        let job = last.and(progress.members.last()).and_then(|last| record_of(last, parts));
        progress.result_json = job.and_then(|job| job.progress.result_json.clone());
        progress.result = Some(answers::result(batch, &progress.members, parts));
    });
}
