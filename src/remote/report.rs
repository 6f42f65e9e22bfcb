//! Reports a job's progress, output and files to the machine that sent it.

use std::collections::HashSet;

use super::remote_job::RemoteJob;
use crate::control::wait::Subscription;
use crate::error::{Context, Error, Result};
use crate::job::{Name, NoticeKind, Record};
use crate::store::Store;
use crate::sys::blocking;
use crate::sys::frames::Sender;
use crate::worker::machine::messages::{LaunchOrder, Reply};
use crate::worker::machine::parcel;
use crate::worktree::transfer::Shipment;

pub async fn all(
    store: &Store,
    sender: &Sender,
    remote_job: RemoteJob,
    job: Name,
    order: LaunchOrder,
    from: u64,
) -> Result<()> {
    let send = async |reply: Reply, bytes| {
        sender.send_with(&reply, bytes).await.cannot("write to the link")
    };
    let parent = order.owner();
    let mut log = store.follow_log(&job)?;
    log.seek(from);
    let mut changes = Subscription::new(store, &job, true).await;
    let mut ended = None;
    let mut told_record = String::new();
    let mut told_notices = HashSet::new();
    let mut items_place = 0;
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
        if let Some(record) = record
            && json != told_record
        {
            told_record = json;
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
    let done = match send_files(sender, remote_job, order, record).await {
        Ok(done) => done,
        Err(error) => Reply::Done { tree: None, failure: Some(error) },
    };
    send(done, Vec::new()).await
}

/// Sends all that can come back, even if something cannot. Returns the last reply.
async fn send_files(
    sender: &Sender,
    remote_job: RemoteJob,
    order: LaunchOrder,
    job: Record,
) -> Result<Reply> {
    let top = remote_job.top.clone();
    let contents = remote_job.contents.clone();
    let inside =
        blocking::run(move || top.map_or(Ok(Vec::new()), |top| contents.written_inside(&top)));

    let cwd = job.workspace.cwd;
    let root = remote_job.top.clone().unwrap_or(cwd.clone());
    let own = blocking::run(move || {
        let mut shipment = Shipment::default();
        let mut tree = None;
        if let (Some(top), Some(code)) = (&remote_job.top, order.code) {
            tree = remote_job.contents.changes(top, &code.tree, &mut shipment)?;
        }
        let globs = order.plan.into_plan().on.unwrap_or_default().fetch;
        let mut fetched = remote_job.own_files(&cwd, &globs)?;
        let secret =
            remote_job.top.and_then(|top| remote_job.contents.take_secret(&top, &mut fetched));
        Ok::<_, Error>((shipment, tree, fetched, secret))
    });

    let (own, inside) = tokio::join!(own, inside);
    let (mut shipment, tree, fetched, secret) = own?;
    for file in fetched.iter().chain(inside.iter().flatten()) {
        shipment.add_file(file.strip_prefix(&root).unwrap_or(file), file.clone());
    }
    let sent = parcel::send(sender, &shipment, Reply::File).await;
    Ok(Reply::Done { tree, failure: sent.and(inside).err().or(secret) })
}
