//! Finding out whether this machine can run a job, while its launcher is still there to be told.

use std::path::PathBuf;

use crate::control::Caller;
use crate::control::plan::{machine, options};
use crate::control::pools::queue;
use crate::error::{Error, Result};
use crate::job::Name;
use crate::job::Plan;
use crate::sys::{self, blocking, files, git, login, tmux};
use crate::worker::machine::check_onward;
use crate::worker::machine::messages::{Checked, LaunchOrder};
use crate::worktree::transfer::remote_trees::{self, RemoteTrees};
use crate::worktree::transfer::{Project, Stock};

pub async fn order(caller: &Caller, order: LaunchOrder) -> Result<Checked> {
    login::inheritance()?;
    let settings = caller.settings("/".as_ref())?;
    let plan = order.plan.into_plan();
    if plan.on.as_ref().is_some_and(|on| on.dir.is_none()) {
        blocking::run(git::check_version).await?;
    }
    let dir = named_directory(&plan)?.unwrap_or("/".into());
    let from = plan.dir.clone();
    let plan = machine::fit(caller, &settings, plan, &from, &dir)?;
    for planned in plan.with_members() {
        queue::check(&caller.store, &planned.needs, &settings.pools).await?;
    }
    if which::which("tmux").is_err() {
        tmux::version().await?;
    }
    check_onward(&plan).await?;
    let names = files::names_in(&caller.store.remote_jobs_dir(&order.origin)).unwrap_or_default();
    let remote_jobs = names.iter().filter_map(|name| Name::parse(name)).collect();
    Ok(Checked { node: sys::node_name(), remote_jobs })
}

pub fn project(order: &LaunchOrder, project: &Project) -> Result<Stock> {
    let trees = RemoteTrees::of(&order.origin, project);
    if let Some(earlier) = order.resumes.as_ref().filter(|it| it.session.is_some())
        && let Some(top) = trees.around(&earlier.cwd)
        && let Some(holder) = remote_trees::other_holder(&top, &order.owner())
    {
        return Err(tree_in_use(&holder));
    }
    trees.stock(project)
}

/// Agents' programs tie a conversation to its directory.
pub fn tree_in_use(holder: &str) -> Error {
    let job = holder.split(' ').next().unwrap_or(holder);
    Error::refused(format!("the conversation can only go on in its own tree, which {job} is using"))
        .hint("wait for that job's end, or start a new task")
}

/// The directory that `--cwd` has named, for a job that takes no project along.
pub fn named_directory(plan: &Plan) -> Result<Option<PathBuf>> {
    let named = plan.on.as_ref().and_then(|on| on.dir.as_deref());
    let Some(dir) = named.filter(|dir| !dir.as_os_str().is_empty()) else { return Ok(None) };
    options::directory(&files::expand_tilde("~".as_ref()).join(files::expand_tilde(dir))).map(Some)
}
