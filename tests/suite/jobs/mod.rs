//! The command line, which needs only tmux.

mod bad_input;
mod environment;
mod launching;
mod monitors;
mod names;
mod notices;
mod stopping;
mod storage;
mod terminal;
mod views;
mod waiting;
