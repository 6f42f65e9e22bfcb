//! `clean`: remove ended jobs' records and logs now.

use std::time::Duration;

use crate::control::Caller;
use crate::control::retention::{self, Expired};
use crate::error::Result;
use crate::undo::copies::Copies;

/// Without `older_than`, the `retention` setting decides.
pub async fn run(caller: &Caller, older_than: Option<Duration>) -> Result<Expired> {
    let age = match older_than {
        Some(age) => age,
        None => caller.settings(&caller.dir)?.retention,
    };
    if older_than.is_none() {
        Copies::from_env().expire(age);
    }
    retention::expire(&caller.store, age, |_| true).await
}
