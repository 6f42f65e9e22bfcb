//! The pools that a call of pi's own `bash` tool needs because its command fits them.

use std::time::Duration;

use crate::control::Caller;
use crate::control::pools::queue;
use crate::control::pools::share::Share;
use crate::error::OrLog;
use crate::job::pool::{self, Needs};
use crate::job::{Name, name};
use crate::sys;

/// A share that has yet to wait for its turn. Nothing if the command fits no pool, and nothing if
/// the settings or the state directory are broken, so that the command runs all the same.
pub fn share(command: &str, mark: &str) -> Option<(Share, Needs)> {
    let caller = Caller::from_env().ok()?;
    let pools = caller.settings(&caller.dir).ok()?.pools;
    let needs = pool::needs(&[], Some(command), &pools).ok()?;
    if needs.is_empty() {
        return None;
    }
    let slug = name::of_script(command);
    let name = Name::new(&slug, sys::now() / 1000, std::process::id());
    let share =
        Share::new(&caller.store, queue::ticket(&name, &needs, &pools), mark, Duration::ZERO);
    Some((share.or_log("take a pool")?, needs))
}
