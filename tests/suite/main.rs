//! The product as users run it, against real tmux and the real pi. One binary, since linking is
//! slow. The tests that need pi are ignored by a plain `cargo test`; `scripts/test` runs them.

mod agents;
mod cheats;
mod dashboard;
mod delegation;
mod faults;
mod groups;
mod guide;
mod isolation;
mod jobs;
mod layout;
mod lifecycle;
mod machines;
mod night;
mod panel;
mod pi;
mod support;
mod undo;
mod vendors;
