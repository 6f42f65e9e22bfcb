//! `loop`: run agents until sensors are green, as one loop or as a graph of them.

use crate::control::Caller;
use crate::control::launch::{Launched, launch};
use crate::control::plan::graph;
pub use crate::control::plan::sensor_loop::Request;
use crate::control::plan::sensor_loop::{events_file, find_manifest, locate, plan};
use crate::error::{Error, Result};
use crate::job::sensor_loop::manifest::Manifest;
use crate::job::worktree::Start;
use crate::sys::files;
use crate::sys::git::Git;

pub async fn run(caller: &Caller, mut request: Request) -> Result<Launched> {
    let dir = request.launch.directory(caller)?;
    let git = Git::around(&dir)?;
    request.events = request.events.map(|file| events_file(&caller.dir.join(file))).transpose()?;
    if request.in_place && request.launch.worktree.is_some() {
        return Err(
            Error::refused("a loop cannot run both in place and in a worktree").hint("choose one")
        );
    }
    if !request.in_place && !git.is_linked_worktree()? {
        request.launch.worktree.get_or_insert(Start::Head);
    }
    let kind = match &request.graph {
        Some(_)
            if request.manifest.is_some()
                || request.task.is_some()
                || !request.checks.is_empty() =>
        {
            return Err(Error::refused("a graph's nodes have their own manifests")
                .hint("give only the graph"));
        }
        Some(file) => graph::plan(caller, &request, &dir, &locate(file, &[&dir, &caller.dir])?)?,
        None if request.manifest.is_none() && !request.checks.is_empty() => {
            plan(caller, &request, &dir, Manifest::default(), None)?
        }
        None => {
            let (file, dir) = find_manifest(caller, request.manifest.as_deref(), &dir)?;
            request.launch.cwd = Some(dir.clone());
            plan(caller, &request, &dir, files::read_json(&file)?, Some(file))?
        }
    };
    launch(caller, request.launch.complete(caller, kind).await?.into()).await
}
