//! Worktrees, the git guard, loops and graphs, against real git.

mod graphs;
mod guard;
mod landing;
mod loops;
mod manifests;
mod worktrees;

use serde_json::Value;

use crate::support::Sandbox;

/// Runs a script in a worktree of its own, and returns the final record.
#[track_caller]
fn isolated(sandbox: &Sandbox, name: &str, flags: &[&str], script: &str) -> Value {
    let record = sandbox
        .ended(&sandbox.launch(&[&["--worktree", "--name", name], flags, &[script]].concat()));
    assert_eq!(record["status"], "done", "{}", sandbox.log(name));
    record
}
