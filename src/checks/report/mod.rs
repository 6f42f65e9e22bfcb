//! What test runners report: counts in their summaries, names in their output, and JUnit files.

mod junit;
mod names;
mod outcomes;
mod tally;

pub use junit::Report;
pub use names::Names;
pub use outcomes::{Outcome, Outcomes};
pub use tally::{Summaries, Tally};
