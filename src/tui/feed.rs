//! News from the board. It runs beside the dashboard, since a look at the jobs can take seconds:
//! finding a lost one means stopping its processes.

use std::time::Duration;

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
}

pub fn start(caller: Caller) -> Receiver<Result<News>> {
    let (sender, receiver) = channel(1);
    tokio::task::spawn_local(async move {
        if let Err(error) = report(&caller, &sender).await {
            _ = sender.send(Err(error)).await;
        }
    });
    receiver
}

async fn report(caller: &Caller, sender: &Sender<Result<News>>) -> Result<()> {
    let mut board = Board::open(caller).await?;
    let mut names: Vec<_> = board.jobs.keys().cloned().collect();
    loop {
        let changed = names.into_iter().map(|name| (name.clone(), board.jobs.get(&name).cloned()));
        let news = News { changed: changed.collect(), unreadable: board.unreadable.clone() };
        if sender.send(Ok(news)).await.is_err() {
            return Ok(());
        }
        tokio::time::sleep(PACE).await;
        board.stirred().await;
        names = board.refresh().await?.into_iter().collect();
    }
}
