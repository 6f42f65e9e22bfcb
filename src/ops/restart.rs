//! `restart`: run a job's plan again as a new job, stopping the old one if it still runs.

use super::launch::{self, Launched};
use crate::control::resolve::resolve;
use crate::control::{Caller, kill};
use crate::error::{Error, Result};
use crate::job::Kind;

pub async fn run(caller: &Caller, job: &str) -> Result<Launched> {
    let old = resolve(caller, job).await?;
    if old.plan.kind != Kind::Bash || old.plan.command.is_none() {
        return Err(Error::refused(format!("{} cannot be restarted", old.name))
            .hint(format!("`bg_status {}` shows what it ran; start that as a new job", old.name)));
    }
    // Whatever would refuse the new job must do so while the old one is still there.
    let mut plan = old.plan;
    plan.cwd = launch::directory(&plan.cwd)?;
    plan.slug = crate::job::name::choose_slug(Some(&plan.slug), plan.work())?;
    caller.settings(&plan.cwd)?;
    // A dependency that has ended would only skip the job again.
    plan.after.retain(|dependency| caller.store.is_alive(dependency).unwrap_or(false));

    super::kill::check_stopped(&kill::kill(&caller.store, &old.name, "restarted").await?)?;
    let parent = caller.parent.clone().or(old.parent);
    launch::start(&Caller { parent, ..caller.clone() }, plan).await
}
