//! Launching, observing, waiting and killing: what both the verbs and the wrapper need.

mod adopt;
pub mod backlog;
pub mod call;
pub mod caller;
pub mod claim;
pub mod doorbell;
pub mod feed;
pub mod gate;
pub mod hooks;
pub mod interrupted;
pub mod kill;
pub mod landing;
pub mod launch;
pub mod legacy;
pub mod notify;
pub mod observe;
pub mod plan;
pub mod pools;
pub mod ports;
pub mod prepare;
pub mod repair;
pub mod resolve;
pub mod retention;
pub mod search;
pub mod session;
pub mod short_names;
pub mod spec;
pub mod syntax;
pub mod wait;

pub use caller::Caller;
