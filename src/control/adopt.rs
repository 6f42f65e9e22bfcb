//! Giving a new wrapper to a job that runs on another machine, once its old one has died.

use super::spec::Spec;
use super::{Caller, session};
use crate::error::{Context, Result};
use crate::job::Record;
use crate::settings::Settings;
use crate::store::Store;
use crate::sys::inheritance::Inheritance;

/// The new wrapper inherits the environment of this process, and so its ssh agent.
pub async fn adopt(store: &Store, record: Record) -> Result<()> {
    let name = record.name.clone();
    let settings = Settings::load(store.agent_dir(), None).unwrap_or_default();
    let wrapper = session::start_wrapper(store, &name, &settings.tmux_socket).await?;
    let mut wrapper =
        wrapper.ok_or("its old session is still closing").cannot("start a wrapper")?;
    let spec = Spec {
        members: store.members(&record)?,
        lineage: store.entry(&name).map(|entry| entry.lineage).unwrap_or_default(),
        store: store.clone(),
        record,
        settings,
        inheritance: Inheritance::capture(Caller::is_own_variable),
        tethered: false,
        launch: None,
        call: None,
    };
    wrapper.send(&spec).await.cannot("reach the wrapper")?;
    wrapper.receive::<Result<Record>>().await.cannot("reach the wrapper")?.map(drop)
}
