//! `machines`: whether each of the person's machines can run a job.

use futures_util::future::join_all;
use serde::Serialize;

use crate::control::Caller;
use crate::control::link::{self, Order};
use crate::error::{Context, Result};
use crate::job::machine::{Machine, Placement};
use crate::job::{Name, Plan, Record};
use crate::sys::children::Children;
use crate::sys::slurm;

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
    let check = async |name: &str, Machine { ssh, slurm }: Machine| {
        let Some(destination) = ssh.clone() else {
            return slurm::check(slurm.unwrap_or_default()).await;
        };
        let on = Placement {
            name: name.into(),
            ssh,
            slurm,
            dir: Some(Default::default()),
            ..Placement::default()
        };
        let trial =
            Record::new(Name::new("check", 0, 1), Plan { on: Some(on), ..Plan::default() }, 0);
        let mut link = link::open(&caller.store, &children, &destination).await?;
        link::check(&mut link, Order::of(&caller.store, &trial, false)).await.map(drop)
    };
    let entry = async |(name, machine): (String, Machine)| {
        let error = check(&name, machine.clone()).await.err();
        Entry {
            name,
            machine,
            hint: error.as_ref().and_then(|error| error.hint.clone()),
            error: error.map(|error| error.to_string()),
        }
    };
    Ok(join_all(caller.settings(&caller.dir)?.machines.into_iter().map(entry)).await)
}
