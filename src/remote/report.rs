//! Telling the machine that has sent a job all that the job does, and what it leaves.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use super::remote_job::{self, RemoteJob};
use crate::control::wait::Subscription;
use crate::error::{Context, Result};
use crate::job::{Name, NoticeKind, Record, Status};
use crate::store::Store;
use crate::sys::blocking;
use crate::sys::frames::Sender;
use crate::worker::machine::link::{Order, Reply};
use crate::worktree::remote_trees;

pub async fn all(
    store: &Store,
    sender: &Sender,
    remote_job: RemoteJob,
    job: Name,
    order: Order,
    from: u64,
) -> Result<()> {
    let send = async |reply: Reply, bytes| {
        sender.send_with(&reply, bytes).await.cannot("write to the link")
    };
    let (parent, mut log) =
        (remote_job::parent(&order.origin, &order.job), store.follow_log(&job)?);
    log.seek(from);
    let (mut changes, mut ended) = (Subscription::new(store, &job, true).await, None);
    let (mut told_record, mut told_notices, mut items_place) = (String::new(), HashSet::new(), 0);
    let record = loop {
        while let chunk @ [_, ..] = log.read().map_err(store.cannot("read a log"))? {
            let chunk = chunk.to_vec();
            send(Reply::Output { end: log.place() }, chunk).await?;
        }
        if let items @ [_, ..] = &store.item_changes(&job, &mut items_place)[..] {
            send(Reply::Items(items.to_vec()), Vec::new()).await?;
        }
        // A final record waits until all output has gone.
        let record = ended.clone().or(Some(store.require(&job)?).filter(|record| record.is_live()));
        let json = serde_json::json!(record).to_string();
        if let Some(record) =
            record.filter(|_| std::mem::replace(&mut told_record, json.clone()) != json)
        {
            send(Reply::Record(record.into()), Vec::new()).await?;
        }
        let untold =
            store.pending_ids(&parent)?.into_iter().filter(|id| told_notices.insert(id.clone()));
        for notice in store
            .notices(&parent, untold)
            .into_iter()
            .filter(|notice| notice.kind != NoticeKind::Finished)
        {
            send(Reply::Notice(notice.into()), Vec::new()).await?;
        }
        match ended {
            Some(record) => break record,
            None => ended = changes.next().await?,
        }
    };
    let files = send_files(sender, remote_job, order, &record).await;
    send(Reply::Done(files.err()), Vec::new()).await
}

async fn send_files(
    sender: &Sender,
    remote_job: RemoteJob,
    order: Order,
    job: &Record,
) -> Result<()> {
    let (cwd, top) = (&job.workspace.cwd, remote_job.top.clone());
    let whole =
        blocking::run(move || top.iter().try_for_each(|top| remote_trees::check_whole(top)));
    let whole = tokio::task::spawn_local(whole);
    if let Some((top, code)) = remote_job.top.clone().zip(order.code)
        && let Some((tree, pack)) =
            blocking::run(move || remote_trees::result(&top, &code.tree)).await?
    {
        sender
            .send_file(&Reply::Pack, &pack)
            .await
            .and(sender.send(&Reply::Tree(tree)).await)
            .cannot("send the changes")?;
    }
    let globs = order.plan.into_plan().on.unwrap_or_default().fetch;
    // A job that is done may have found its build up to date. What any other has left alone is stale.
    let is_its = |path: &PathBuf| {
        job.status == Status::Done
            || cwd.join(path).metadata().is_ok_and(|file| {
                file.ctime() * 1000 + file.ctime_nsec() / 1_000_000 >= job.started_at - 10
            })
    };
    for path in matching(cwd, &globs)?.into_iter().filter(is_its) {
        let send = async {
            let file = File::open(cwd.join(&path))?;
            let is_executable = file.metadata()?.permissions().mode() & 0o100 != 0;
            sender.send(&Reply::File { path: path.clone(), is_executable }).await?;
            sender.send_file(&Reply::Piece, &file).await
        };
        send.await.cannot(format!("send {}", path.display()))?;
    }
    whole.await.cannot("look at the tree")?
}

/// The files that match, or that are in a folder which does.
fn matching(cwd: &Path, globs: &[String]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for glob in globs.iter().map(|glob| glob.trim_start_matches("./").trim_end_matches('/')) {
        let matcher = GlobBuilder::new(glob)
            .literal_separator(true)
            .build()
            .cannot("read a pattern")?
            .compile_matcher();
        let fixed: PathBuf =
            glob.split('/').take_while(|part| !part.contains(['*', '?', '[', '{'])).collect();
        let depth = if glob.contains("**") { usize::MAX } else { glob.split('/').count() };
        let mut paths = vec![fixed];
        while let Some(path) = paths.pop() {
            let (place, matches) =
                (cwd.join(&path), path.ancestors().any(|above| matcher.is_match(above)));
            if place.is_file() {
                found.extend(matches.then_some(path));
            } else if !place.is_symlink()
                && !path.ends_with(".git")
                && (matches || path.iter().count() < depth)
            {
                paths.extend(
                    place
                        .read_dir()
                        .into_iter()
                        .flatten()
                        .flatten()
                        .map(|entry| path.join(entry.file_name())),
                );
            }
        }
    }
    found.sort();
    found.dedup();
    Ok(found)
}
