//! Background jobs in tmux for the pi coding agent and for the shell.
//!
//! The interface is the `pi-bg` command; see its manual pages. The modules below are listed from
//! the top layer down, and each uses only those after it.

// Front ends.
mod cli;
mod extension;
mod tools;

// The verbs.
mod ops;

// Inside the pane.
mod wrapper;

mod worker;

// Shared by the verbs and the pane.
mod control;

// What is stored, and what is configured.
mod settings;
mod store;

// The system and other programs.
mod sys;

// Plain data and pure rules.
mod error;
mod job;

pub use cli::main;
