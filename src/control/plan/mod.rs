//! From a request to a plan: every check is made and every choice settled, and nothing is changed.

pub mod agent;
pub mod backend;
pub mod batch;
pub mod check_loop;
mod draft;
pub mod each;
pub mod graph;
mod lineage;
pub mod machine;
pub mod models;
pub mod options;
pub mod race;
pub mod recovery;
pub mod task;

pub use draft::Draft;
pub use lineage::lineage;
pub use options::{Away, Options};
