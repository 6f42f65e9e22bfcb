//! The verbs of `pi-bg worktree`.

use clap::{Args, Subcommand};

#[derive(Subcommand)]
pub enum WorktreeVerb {
    /// List the work that waits to be landed
    List {
        /// Every parent's, and also the worktrees whose work has landed
        #[arg(long)]
        all: bool,
    },
    /// Print the work; into a pipe, as a patch for `git apply`
    Diff {
        job: String,
        /// Only how many lines it changes in each file
        #[arg(long)]
        stat: bool,
        /// Only what has changed since the job was last steered
        #[arg(long)]
        since_steer: bool,
    },
    /// Merge the work into your files, uncommitted
    Apply {
        job: String,
        /// Then discard the worktree
        #[arg(long)]
        discard: bool,
    },
    /// Copy its commits onto HEAD, and commit the rest
    CherryPick(Commit),
    /// Commit the rest, and merge it into HEAD
    Merge(Commit),
    /// Remove the worktrees and their branches, and say how to get the work back
    Discard {
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
    },
}

#[derive(Args)]
pub struct Commit {
    pub job: String,
    /// The commit message [default: what changed, and then an agent's task]
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
    /// Skip the commit hooks; only a person may
    #[arg(long)]
    pub no_verify: bool,
    /// Then discard the worktree
    #[arg(long)]
    pub discard: bool,
}
