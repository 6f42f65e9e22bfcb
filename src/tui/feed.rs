//! Updates from the board. This runs beside the dashboard, since reading the jobs can take seconds:
//! finding a lost one means stopping its processes.

use std::time::Duration;

use std::rc::Rc;

use tokio::sync::Notify;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::{Name, Record};
use crate::view::board::Board;

/// The least time between two looks, however many jobs are busy.
const PACE: Duration = Duration::from_millis(50);

pub struct News {
    /// Jobs whose record or output has changed. One that is gone has no record.
    pub changed: Vec<(Name, Option<Record>)>,
    pub unreadable: Vec<Error>,
    pub has_older: bool,
}

/// It takes in all of history once `wants_older` is notified.
pub fn start(caller: Caller, wants_older: Rc<Notify>) -> Receiver<Result<News>> {
    let (sender, receiver) = channel(1);
    tokio::task::spawn_local(async move {
        if let Err(error) = report(&caller, &sender, &wants_older).await {
            _ = sender.send(Err(error)).await;
        }
    });
    receiver
}

async fn report(
    caller: &Caller,
    sender: &Sender<Result<News>>,
    wants_older: &Notify,
) -> Result<()> {
    let mut board = Board::open(caller).await?;
    let mut names: Vec<_> = board.jobs.keys().cloned().collect();
    loop {
        let changed = names.into_iter().map(|name| (name.clone(), board.jobs.get(&name).cloned()));
        let news = News {
            changed: changed.collect(),
            unreadable: board.unreadable.clone(),
            has_older: board.has_older,
        };
        if sender.send(Ok(news)).await.is_err() {
            return Ok(());
        }
        tokio::time::sleep(PACE).await;
        tokio::select! {
            () = board.stirred() => {}
            () = wants_older.notified(), if board.has_older => board.takes_older = true,
        }
        names = board.refresh().await?.into_iter().collect();
    }
}
