//! Running checks, reading their reports, and giving a verdict on one git tree. Loops, graphs,
//! landings and `loop verify` all use it.

pub mod command;
pub mod definitions;
pub mod evidence;
pub mod measure;
mod reading;
pub mod report;
pub mod stored;
pub mod verdict;

pub use reading::{CheckStatus, Reading, failed_tests, red};
