//! Background jobs in tmux for the pi coding agent and for the shell.
//!
//! The interface is the `pi-bg` command. `docs/architecture.md` explains the modules.

mod checks;
mod cli;
mod control;
mod error;
mod extension;
mod guard;
mod job;
mod mcp;
mod ops;
mod permissions;
mod remote;
mod settings;
mod store;
mod sys;
mod text;
mod tools;
mod tui;
mod undo;
mod view;
mod worker;
mod worktree;
mod wrapper;

pub use cli::main;
