//! Running checks, reading their reports, and giving a verdict on one git tree. Loops, graphs,
//! landings and `loop verify` all use it.

pub mod command;
pub mod evidence;
mod reading;
mod tally;

pub use reading::{CheckStatus, Reading, red};
