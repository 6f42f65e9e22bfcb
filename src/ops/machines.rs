//! `machines`: whether each of the person's machines can run a job.

use futures_util::future::join_all;
use serde::Serialize;

use crate::control::Caller;
use crate::error::{Context, Result};
use crate::job::machine::{Machine, RemotePlan};
use crate::sys::children::Children;
use crate::worker::machine::{driver, link};

#[derive(Serialize)]
pub struct Entry {
    pub name: String,
    #[serde(flatten)]
    pub machine: Machine,
    pub error: Option<String>,
    pub hint: Option<String>,
}

pub async fn run(caller: &Caller) -> Result<Vec<Entry>> {
    let children = Children::adopt().cannot("watch child processes")?;
    link::forget_failures(&caller.store);
    let entry = async |(name, machine): (String, Machine)| {
        let on =
            RemotePlan { name: name.clone(), machine: machine.clone(), ..RemotePlan::default() };
        let error = driver(&machine).probe(&caller.store, &children, on).await.err();
        Entry {
            name,
            machine,
            hint: error.as_ref().and_then(|error| error.hint.clone()),
            error: error.map(|error| error.to_string()),
        }
    };
    Ok(join_all(caller.settings(&caller.dir)?.machines.into_iter().map(entry)).await)
}
