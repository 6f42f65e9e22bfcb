//! Launching, observing, waiting and killing: what both the verbs and the wrapper need.

pub mod caller;
pub mod claim;
pub mod doorbell;
pub mod feed;
pub mod kill;
pub mod launch;
mod legacy;
pub mod observe;
pub mod on_finish;
pub mod plan;
pub mod prepare;
pub mod resolve;
pub mod retention;
pub mod slots;
pub mod wait;

pub use caller::Caller;
