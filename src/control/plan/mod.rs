//! Turns a request into a plan. This validates the request and resolves every choice, but has no
//! side effects.

pub mod agent;
pub mod agents;
pub mod backend;
pub mod backlog;
pub mod check_loop;
pub mod command;
mod draft;
pub mod graph;
pub mod landing;
mod lineage;
mod list;
pub mod loops;
pub mod machine;
pub mod member;
pub mod models;
mod naming;
pub mod options;
pub mod request;
pub mod rerun;
pub mod resume_loop;
pub mod task;

pub use draft::Draft;
pub use lineage::lineage;
pub use request::Options;
