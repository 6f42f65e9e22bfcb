//! Planning `--land`.

use super::Draft;
use super::request::Loop;
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::guard;
use crate::job::landing::Landing;
use crate::job::worktree::Start;
use crate::sys::git::Git;
use crate::text::value::given;
use crate::worktree;

/// The landing that the request asks for, if any.
pub fn asked_for(request: &Loop, checkout: &Git) -> Result<Option<Landing>> {
    let named = given(request.onto.clone());
    if !request.land && named.is_none() {
        return Ok(None);
    }
    if request.in_place || request.graph.is_some() {
        return Err(Error::refused("only a loop or a race with a worktree can land its work")
            .hint("leave --land out, and merge the work when the job has ended"));
    }
    if guard::covers(&checkout.common_dir()?) {
        return Err(guard::refusal("loop --land"));
    }
    let mut onto = worktree::onto(checkout, named.as_deref())?;
    if onto.branch.is_none() {
        return Err(Error::refused("HEAD is detached, so there is no branch to land on")
            .hint("name one with --onto"));
    }
    if let (Some(start), Some(base)) = (&mut onto.start, &request.launch.base) {
        *start = checkout.commit_of(base).unwrap_or(start.clone());
    }
    Ok(Some(Landing::of_own_work(onto)))
}

/// Work that is to land starts from its branch, unless the request says otherwise.
pub fn start_from_branch(request: &mut Loop, landing: &Landing) {
    if !request.launch.include_wip && request.launch.base.is_none() {
        let branch = || format!("refs/heads/{}", landing.onto.name());
        request.launch.base = Some(landing.onto.start.clone().unwrap_or_else(branch));
    }
}

pub fn add(draft: &mut Draft, landing: Option<Landing>) -> Result<()> {
    let plans = draft.plan.with_members();
    let mut loops = plans.iter().filter_map(|plan| plan.kind.check_loop());
    if landing.is_some() && loops.any(|it| it.manifest.human_gate == Some(true)) {
        return Err(Error::refused("the manifest's humanGate asks for a person's review")
            .hint("leave --land out, and merge the work once you have read it"));
    }
    draft.plan.landing = landing;
    Ok(())
}

/// Only warns about uncommitted changes, since the person is expected to keep working.
pub fn warn_of_changes(caller: &Caller, draft: &mut Draft) -> Result<()> {
    let plan = &draft.plan;
    let settings = caller.settings(&plan.dir)?;
    if let Err(dirt) = worktree::plan(&plan.dir, Start::Head, &plan.kind.own_files(), &settings) {
        draft
            .warnings
            .push(format!("the work starts from the branch's last commit, although {dirt}"));
    }
    Ok(())
}
