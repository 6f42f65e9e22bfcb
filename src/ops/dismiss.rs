//! `dismiss`: take ended jobs off the list of what needs the person.

use crate::control::resolve::resolve_all;
use crate::control::{Caller, wait};
use crate::error::{Error, Result};
use crate::job::Record;
use crate::sys;

/// A group's members go with it. Records and worktrees stay.
pub async fn run(caller: &Caller, jobs: &[String]) -> Result<Vec<Record>> {
    let store = &caller.store;
    let mut named = Vec::new();
    for name in resolve_all(caller, jobs).await? {
        let job = wait::settled(store, &name).await?;
        if job.is_live() {
            return Err(Error::refused(format!("{name} is still {}", job.state()))
                .hint("only an ended job can be dismissed; answer it, or kill it"));
        }
        named.push(job);
    }
    for job in &named {
        let members = store.members(job)?;
        let members = members.iter().filter_map(|member| store.job_of(member));
        for mut job in members.chain([job.clone()]).filter(|it| !it.is_live() && !it.is_legacy()) {
            job.progress.dismissed |= job.is_interrupted();
            job.progress.dismissed_at = Some(sys::now());
            store.write(&job)?;
        }
    }
    Ok(named)
}

pub fn words(job: &Record) -> String {
    let slug = job.name.slug();
    match job.to_land() {
        Some(_) => format!("Dismissed {slug}. Its work stays, and `pi-bg worktree list` shows it."),
        None => format!("Dismissed {slug}."),
    }
}
