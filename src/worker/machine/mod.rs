//! Jobs on other machines. `interface.rs` says what each kind of machine does, and this file alone
//! chooses between the kinds.
//!
//! A new kind needs a `Driver`, an arm in `driver`, and its key and abilities in `job/machine.rs`.

pub mod contact;
mod interface;
mod slurm;
mod ssh;

pub use self::interface::Driver;
pub use self::ssh::{link, messages, parcel};
use crate::error::Result;
use crate::job::Plan;
use crate::job::machine::{Machine, Route};

pub fn driver(machine: &Machine) -> &'static dyn Driver {
    match machine.route() {
        Route::Ssh => &ssh::Ssh,
        Route::Slurm => &slurm::Slurm,
    }
}

/// Returns `None` for a job that runs here.
pub fn driver_of(plan: &Plan) -> Option<&'static dyn Driver> {
    plan.on.as_ref().map(|on| driver(&on.machine))
}

/// For a job that another machine is about to send, and that is to go on to a third.
pub async fn check_onward(plan: &Plan) -> Result<()> {
    match plan.on.as_ref().map(|on| on.machine.route()) {
        Some(Route::Slurm) => slurm::check(plan).await,
        Some(Route::Ssh) | None => Ok(()),
    }
}
